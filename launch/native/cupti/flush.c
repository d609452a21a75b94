#include "cupti/flush.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spool/clock.h"
#include "cupti/gpus.h"
#include "cupti/load.h"
#include "cupti/paths.h"
#include "cupti/records.h"
#include "cupti/window.h"
#include "spool/journal.h"
#include "options.h"

/* Small, since one unfinished kernel holds back its whole buffer. */
enum { BUFFER_BYTES = 256 << 10, SPARE_BUFFERS = 8 };
enum { FLUSH_PERIOD_MS = 250, PATIENCE_AT_EXIT_MS = 5000, PATIENCE_AT_SIGTERM_MS = 1000 };

/* A child forked later inherits our handlers and CUPTI's buffers, but not the right to use them. */
static pid_t owner;
static bool thread_started;
static atomic_bool exiting, terminating;
/* The profiler to which CUPTI is being left. */
static _Atomic(const char *) successor;
/* NULL unless CUPTI is ours. */
static _Atomic(void *) subscription;
/* Last flushes that were asked of our thread, and that it has done. */
static atomic_uint flushes_wanted, flushes_done;

static _Atomic(uint8_t *) spare_buffers[SPARE_BUFFERS];
/* For when memory has run out: refusing a buffer can crash CUPTI before 12.9. */
static _Alignas(8) uint8_t last_resort[BUFFER_BYTES];
static atomic_bool last_resort_taken;

static uint8_t *take_buffer(void) {
    for (int at = 0; at < SPARE_BUFFERS; at++) {
        uint8_t *spare = atomic_exchange(&spare_buffers[at], NULL);
        if (spare) return spare;
    }
    void *fresh =
        mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (fresh != MAP_FAILED) return fresh;
    return atomic_exchange(&last_resort_taken, true) ? NULL : last_resort;
}

static void release_buffer(uint8_t *buffer) {
    if (buffer == last_resort) {
        last_resort_taken = false;
        return;
    }
    for (int at = 0; buffer && at < SPARE_BUFFERS; at++)
        buffer = atomic_exchange(&spare_buffers[at], buffer);
    if (buffer) munmap(buffer, BUFFER_BYTES);
}

static void on_buffer_wanted(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = take_buffer();
    *size = *buffer ? BUFFER_BYTES : 0;
    *most_records = 0; /* As many as fit. */
}

static void on_buffer_filled(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                             size_t filled) {
    (void)context, (void)stream, (void)size;
    if (!buffer) return;
    int programs_errno = errno;
    if (getpid() == owner) cupti_store_buffer(buffer, filled);
    release_buffer(buffer);
    errno = programs_errno;
}

int cupti_supply_buffers(void) {
    owner = getpid();
    return cupti.ActivityRegisterCallbacks(on_buffer_wanted, on_buffer_filled);
}

static int flush(uint32_t flags) {
    static atomic_bool gpus_asked_for;
    int result = cupti.ActivityFlushAll(flags);
    /* Exit takes the driver apart. */
    if (!exiting) cupti_identify_gpus();
    /* GPUs are described once, as the driver starts, which may have been before we listened. */
    if (cupti_gpus_undescribed() && cupti.ActivityEnableAndDump &&
        !atomic_exchange(&gpus_asked_for, true)) {
        cupti.ActivityEnableAndDump(ACTIVITY_DEVICE);
        cupti.ActivityFlushAll(flags);
    }
    cupti_take_stock();
    return result;
}

/* Forced, which gives up on unfinished work, so only for when we are done with CUPTI. */
static void flush_last(void) {
    static atomic_bool announced;
    if (!subscription) return;
    const char *leaving = successor;
    if (leaving) cupti_stop_activities();
    int result = flush(FLUSH_FORCED);
    struct line line;
    if (leaving) {
        cupti.Unsubscribe(atomic_exchange(&subscription, NULL));
        line_begin(&line, "cuda_released");
        line_text(&line, "to", leaving);
        line_integer(&line, "monotonic_ns", clock_read_ns(CLOCK_MONOTONIC_RAW));
        line_commit(&line);
    }
    if (result != RESULT_SUCCESS || atomic_exchange(&announced, true)) return;
    line_begin(&line, "cuda_end");
    line_commit(&line);
}

/* Futexes, since a signal handler may use no condition variable. May return early. */
static void wait_while_equal(atomic_uint *word, unsigned value, int64_t limit_ms) {
    struct timespec limit = {limit_ms / 1000, limit_ms % 1000 * 1000000};
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &limit, NULL, 0);
}

static void wake_waiters(atomic_uint *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void *keep_flushing(void *unused) {
    pthread_setname_np(pthread_self(), "mpitrace-cupti");
    cupti_ignore_this_thread();
    for (;;) {
        int64_t wait_ms = subscription && !exiting ? cupti_follow_window() : FLUSH_PERIOD_MS;
        wait_while_equal(&flushes_wanted, flushes_done,
                         wait_ms < FLUSH_PERIOD_MS ? wait_ms : FLUSH_PERIOD_MS);
        unsigned wanted = flushes_wanted;
        if (wanted != flushes_done) {
            flush_last();
            flushes_done = wanted;
            wake_waiters(&flushes_done);
        } else if (subscription && !exiting) flush(0); /* Exit takes CUPTI and the driver apart. */
    }
    return unused;
}

static int64_t now_ms(void) { return clock_read_ns(CLOCK_MONOTONIC) / 1000000; }

/* Our thread flushes, so that the caller can give up: it may have been interrupted inside CUPTI,
 * holding a lock that the flush needs, or the GPU may hang. Safe in a signal handler. */
static void await_last_flush(int64_t patience_ms) {
    static atomic_bool stuck;
    unsigned ticket = ++flushes_wanted, done;
    wake_waiters(&flushes_wanted);
    int64_t deadline_ms = now_ms() + patience_ms;
    while (!stuck && (done = flushes_done) < ticket) {
        int64_t left_ms = deadline_ms - now_ms();
        if (left_ms > 0) wait_while_equal(&flushes_done, done, left_ms);
        else stuck = true;
    }
}

static void flush_at_end(void) {
    if (getpid() != owner) return;
    if (thread_started) await_last_flush(PATIENCE_AT_EXIT_MS);
    else flush_last();
    /* Untraced, SIGTERM would have ended the process by now; it is about to. */
    while (terminating) pause();
}

void cupti_release(const char *profiler) {
    successor = profiler;
    if (subscription) flush_at_end();
}

static void flush_at_exit(void) {
    exiting = true;
    flush_at_end();
}

static void on_sigterm(int number) {
    struct sigaction current;
    /* A handler that the program installed after ours may call the one before it. Untraced, there
     * would have been none to call. */
    if (sigaction(number, NULL, &current) != 0 || current.sa_handler != on_sigterm) return;
    if (getpid() == owner) {
        terminating = true;
        await_last_flush(PATIENCE_AT_SIGTERM_MS);
    }
    sigset_t only_this;
    sigemptyset(&only_this);
    sigaddset(&only_this, number);
    signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &only_this, NULL);
    raise(number);
    terminating = false; /* Another thread has just given the signal a handler. */
}

/* Only where SIGTERM would end the process. A program that handles it flushes when it exits. */
static void flush_at_sigterm(void) {
    struct sigaction current, ours = {.sa_handler = on_sigterm, .sa_flags = SA_ONSTACK};
    sigfillset(&ours.sa_mask);
    if (sigaction(SIGTERM, NULL, &current) == 0 && current.sa_handler == SIG_DFL)
        sigaction(SIGTERM, &ours, NULL);
}

/* Python may never reach C's exit handlers: after Ctrl-C it raises SIGINT once it has finalised,
 * and `python -m mpi4py` aborts the job while it finalises. */
static void flush_when_python_ends(void) {
    int (*is_initialized)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    int (*at_exit)(void (*)(void)) = dlsym(RTLD_DEFAULT, "Py_AtExit");
    if (is_initialized && at_exit && is_initialized()) at_exit(flush_at_end);
    dlerror();
}

void cupti_on_program_event(void *user, uint32_t domain, uint32_t id, const void *details) {
    (void)user;
    static atomic_bool context_seen;
    if (cupti_take_path(domain, id, details) || getpid() != owner) return;
    if (domain == DOMAIN_RUNTIME && id == RUNTIME_DEVICE_RESET) {
        /* A reset frees the device memory that holds the latest kernels' times. */
        const struct cupti_callback *call = details;
        if (call->site == SITE_ENTER) cupti.ActivityFlushAll(0);
    } else if (domain == DOMAIN_DRIVER) {
        /* The runtime's cudaProfilerStart and Stop go through the driver's. */
        const struct cupti_callback *call = details;
        if (id == DRIVER_PROFILER_START && call->site != SITE_ENTER) cupti_capture_requested(true);
        if (id == DRIVER_PROFILER_STOP && call->site == SITE_ENTER) cupti_capture_requested(false);
    } else if (domain == DOMAIN_STATE && id == STATE_FATAL_ERROR) {
        /* CUPTI finalises itself, and may not be called again. */
        const struct cupti_state *state = details;
        if (atomic_exchange(&subscription, NULL))
            journal_note("GPU work ends early: CUPTI shut itself down after error %u (%s)",
                         state->result, state->message ?: "it gave no reason");
    } else if (domain == DOMAIN_RESOURCE && id == RESOURCE_CONTEXT_CREATED) {
        /* Exit handlers run last first, and CUDA has registered its own since we did. */
        if (!atomic_exchange(&context_seen, true)) atexit(flush_at_exit);
    }
}

void cupti_start_flushing(void *subscriber) {
    cupti.EnableCallback(true, subscriber, DOMAIN_RUNTIME, RUNTIME_DEVICE_RESET);
    cupti.EnableCallback(true, subscriber, DOMAIN_RESOURCE, RESOURCE_CONTEXT_CREATED);
    cupti.EnableCallback(true, subscriber, DOMAIN_STATE, STATE_FATAL_ERROR); /* Not in 12.1. */
    if (options()->on_request) {
        cupti.EnableCallback(true, subscriber, DOMAIN_DRIVER, DRIVER_PROFILER_START);
        cupti.EnableCallback(true, subscriber, DOMAIN_DRIVER, DRIVER_PROFILER_STOP);
    }
    cupti_ask_for_paths(subscriber);
    subscription = subscriber;
    pthread_t thread;
    thread_started = pthread_create(&thread, NULL, keep_flushing, NULL) == 0;
    if (thread_started) {
        pthread_detach(thread);
        flush_at_sigterm();
    }
    atexit(flush_at_exit);
    flush_when_python_ends();
}
