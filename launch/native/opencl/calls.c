#include "opencl/calls.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "map.h"
#include "options.h"
#include "stacks/caller.h"

enum { CACHED_NAMES = 256 };

struct caller {
    struct spool spool;
    uint32_t track;
    struct {
        uint64_t hash;
        uint32_t number;
    } names[CACHED_NAMES];
};

static __thread struct caller *this_caller;
static pthread_key_t caller_exit;
/* Far from CUPTI's numbers, as one process may use both APIs. */
static _Atomic int64_t next_correlation = INT64_C(1) << 38;

static void finish_thread(void *finished) {
    struct caller *caller = finished;
    this_caller = NULL;
    if (caller) spool_retire(&caller->spool);
    free(caller);
}

static void forget_parents_caller(void) {
    if (this_caller) spool_close(&this_caller->spool);
    free(this_caller);
    this_caller = NULL;
    pthread_setspecific(caller_exit, NULL);
}

void opencl_calls_start(void) {
    pthread_key_create(&caller_exit, finish_thread);
    pthread_atfork(NULL, NULL, forget_parents_caller);
}

static struct caller *caller(void) {
    if (__builtin_expect(this_caller != NULL, 1)) return this_caller;
    int programs_errno = errno;
    if ((this_caller = calloc(1, sizeof *this_caller))) {
        pthread_setspecific(caller_exit, this_caller);
        spool_adopt_retired(&this_caller->spool);
        this_caller->track = journal_thread_track(syscall(SYS_gettid));
    } else journal_give_up("allocate memory for the spool", ENOMEM);
    errno = programs_errno;
    return this_caller;
}

uint32_t opencl_name(const char *text) {
    if (!this_caller) return journal_name(text);
    uint64_t hash = hash_bytes(0, text, strlen(text));
    __auto_type cached = &this_caller->names[hash % CACHED_NAMES];
    if (cached->hash != hash) cached->hash = hash, cached->number = journal_name(text);
    return cached->number;
}

static struct record *reserve(const struct opencl_call *call, const char *name, uint32_t track) {
    uint32_t number = opencl_name(name);
    struct record *record = spool_reserve(&this_caller->spool);
    if (!record) return NULL;
    record->name = number;
    record->track = track;
    record->correlation = call->correlation;
    record->start = call->start_ticks;
    return record;
}

struct opencl_call opencl_call_begin(const char *name) {
    struct opencl_call call = {0};
    const struct options *chosen = options();
    if (chosen->window_start_ns || chosen->window_end_ns != INT64_MAX) {
        call.start_ns = clock_read_ns(CLOCK_MONOTONIC_RAW);
        if (call.start_ns < chosen->window_start_ns || call.start_ns >= chosen->window_end_ns)
            return call;
    }
    if (!(call.recorded = caller())) return call;
    call.correlation = next_correlation++;
    struct record *record = reserve(&call, name, this_caller->track);
    if (record) {
        record_set_path(record, caller_path(__builtin_return_address(0)));
        call.place = spool_place_of(&this_caller->spool, record);
        record->start = call.start_ticks = clock_ticks();
        spool_publish(record, KIND_API);
    }
    call.start_ns = clock_read_ns(CLOCK_MONOTONIC_RAW);
    return call;
}

void opencl_call_end(struct opencl_call *call) {
    call->end_ns = clock_read_ns(CLOCK_MONOTONIC_RAW);
    if (!call->place || !this_caller) return;
    call->end_ticks = clock_ticks();
    /* By its place, since a callback of the program may have made calls meanwhile. */
    spool_set_end(&this_caller->spool, call->place, call->end_ticks);
    spool_keep_paired(&this_caller->spool, call->end_ticks);
}

static int64_t ns_before(const struct opencl_call *call, int64_t point_ns) {
    if (point_ns == ABSENT) return ABSENT;
    return point_ns < call->start_ns ? call->start_ns - point_ns : 0;
}

void opencl_call_awaited(const struct opencl_call *call, uint32_t track, int64_t point_ns) {
    struct record *record = call->end_ticks ? reserve(call, "awaited", track) : NULL;
    if (!record) return;
    record->end = call->end_ticks;
    record->bytes = ns_before(call, point_ns);
    spool_publish(record, KIND_AWAIT);
}

void opencl_call_made_wait(const struct opencl_call *call, uint32_t track, uint32_t awaited,
                           int64_t point_ns) {
    struct record *record = call->end_ticks ? reserve(call, "stream wait", track) : NULL;
    if (!record) return;
    record->end = record->start;
    record->peer = awaited;
    record->bytes = ns_before(call, point_ns);
    spool_publish(record, KIND_STREAM_WAIT);
}
