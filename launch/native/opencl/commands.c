#include "opencl/commands.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "map.h"

struct command {
    /* In the list of those whose work is not yet stored. */
    struct command *previous, *next;
    cl_event event;
    struct opencl_stream stream;
    int64_t call_start_ns, call_end_ns;
    struct record work;
    /* Those who may still read the event's times, and share our one reference to it. */
    unsigned readers;
    unsigned programs_references;
};

/* OpenCL calls us with its own locks held, so it is never called under this one. */
static pthread_mutex_t commands_lock = PTHREAD_MUTEX_INITIALIZER;
static struct command pending = {.previous = &pending, .next = &pending};
/* The commands whose events the program holds. */
static struct map by_event;
static atomic_bool exit_has_begun;

static void forget_parents_commands(void) {
    commands_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pending.previous = pending.next = &pending;
    by_event = (struct map){0};
}

static struct command *command_of(cl_event event) {
    uint64_t *slot = map_find(&by_event, (uintptr_t)event);
    return slot ? (struct command *)(uintptr_t)*slot : NULL;
}

static bool has_ended(cl_event event) {
    cl_int status;
    return ASK(Event, event, OCL_EVENT_COMMAND_EXECUTION_STATUS, &status) && status == OCL_COMPLETE;
}

static bool read_times(const struct command *command, struct opencl_times *times) {
    cl_event event = command->event;
    times->call_start_ns = command->call_start_ns;
    times->call_end_ns = command->call_end_ns;
    return ASK(EventProfiling, event, OCL_PROFILING_COMMAND_QUEUED, &times->queued) &&
           ASK(EventProfiling, event, OCL_PROFILING_COMMAND_SUBMIT, &times->submitted) &&
           ASK(EventProfiling, event, OCL_PROFILING_COMMAND_START, &times->start) &&
           ASK(EventProfiling, event, OCL_PROFILING_COMMAND_END, &times->end) && times->start;
}

/* Ends one reader's part. The first to know that the command is over stores its work. */
static void finish_reading(struct command *command, bool is_over) {
    struct opencl_times times;
    bool timed = is_over && read_times(command, &times);
    pthread_mutex_lock(&commands_lock);
    if (is_over && command->next) {
        command->previous->next = command->next;
        command->next->previous = command->previous;
        command->next = NULL;
        /* Under the lock, so that an exit which finds nothing pending has all of it stored. */
        if (timed) {
            opencl_store_work(command->stream.device, &command->work, &times);
            journal_count_lost(LOSS_GPU_UNTIMED, -1);
        }
    }
    cl_event event = command->event;
    bool last = !--command->readers, unused = last && !command->programs_references;
    pthread_mutex_unlock(&commands_lock);
    if (last) NEXT(ReleaseEvent)(event);
    if (unused) free(command);
}

static void on_command_over(cl_event event, cl_int status, void *command) {
    (void)event, (void)status;
    int programs_errno = errno;
    /* Exit takes the driver apart. */
    if (!exit_has_begun) finish_reading(command, true);
    errno = programs_errno;
}

/* A callback can come late, or never. This stores what has ended, of one stream or of all. */
static void collect(const struct opencl_stream *only) {
    struct command **taken = NULL;
    size_t count = 0;
    pthread_mutex_lock(&commands_lock);
    for (struct command *it = pending.next; it != &pending; it = it->next)
        count += !only || it->stream.track == only->track;
    if (count) taken = malloc(count * sizeof *taken);
    count = 0;
    for (struct command *it = pending.next; taken && it != &pending; it = it->next)
        if (!only || it->stream.track == only->track) (taken[count++] = it)->readers++;
    pthread_mutex_unlock(&commands_lock);
    for (size_t at = 0; at < count; at++) finish_reading(taken[at], has_ended(taken[at]->event));
    free(taken);
}

void opencl_commands_stop(void) {
    /* A signal handler may call exit on a thread that holds the lock. */
    struct timespec limit = {.tv_sec = time(NULL) + 2};
    if (atomic_exchange(&exit_has_begun, true) || pthread_mutex_timedlock(&commands_lock, &limit))
        return;
    pthread_mutex_unlock(&commands_lock);
    collect(NULL);
}

/* Exit handlers run last first, so ours is registered after the driver has started. */
static void prepare_for_exit(void) { atexit(opencl_commands_stop); }

/* Where and when a command was enqueued. */
struct origin {
    uint32_t track;
    int64_t point_ns;
};

/* False for a user event, an unrecorded command, and one on a queue that is out of order: the end
 * of that says nothing about those before it. */
static bool find_origin(cl_event event, struct origin *origin) {
    pthread_mutex_lock(&commands_lock);
    const struct command *command = command_of(event);
    bool found = command && command->stream.in_order;
    /* The middle of its call, which rounding cannot move before the call's start. */
    if (found)
        *origin = (struct origin){command->stream.track,
                                  (command->call_start_ns + command->call_end_ns) / 2};
    pthread_mutex_unlock(&commands_lock);
    return found;
}

static void record_waits(const struct opencl_enqueued *enqueued, struct opencl_stream stream) {
    struct origin origin;
    for (cl_uint at = 0; at < enqueued->wait_count; at++)
        if (find_origin(enqueued->wait_list[at], &origin) && origin.track != stream.track)
            opencl_call_made_wait(enqueued->call, stream.track, origin.track, origin.point_ns);
    /* A blocking write may return as soon as it has taken the data. */
    if (enqueued->blocking && has_ended(enqueued->event))
        opencl_call_awaited(enqueued->call, stream.track, enqueued->call->start_ns);
}

void opencl_follow(const struct opencl_enqueued *enqueued, struct record work) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    cl_event event = enqueued->event;
    struct opencl_stream stream = opencl_stream(enqueued->queue, true);
    if (stream.in_order) record_waits(enqueued, stream);
    /* Work counts as lost until it is stored, so the count is right however the process ends. */
    if (work.kind) journal_count_lost(LOSS_GPU_UNTIMED, 1);
    bool wanted = stream.device && event && (work.kind || enqueued->event_is_programs);
    struct command *command = wanted ? malloc(sizeof *command) : NULL;
    if (!command) {
        if (event && !enqueued->event_is_programs) NEXT(ReleaseEvent)(event);
        return;
    }
    work.track = stream.track;
    work.correlation = enqueued->call->correlation;
    *command = (struct command){.event = event, .stream = stream, .work = work,
                                .call_start_ns = enqueued->call->start_ns,
                                .call_end_ns = enqueued->call->end_ns, .readers = work.kind != 0};
    if (work.kind && enqueued->event_is_programs) NEXT(RetainEvent)(event);
    pthread_once(&once, prepare_for_exit);

    pthread_mutex_lock(&commands_lock);
    uint64_t *slot = enqueued->event_is_programs ? map_insert(&by_event, (uintptr_t)event) : NULL;
    if (slot) *slot = (uintptr_t)command, command->programs_references = 1;
    if (work.kind) {
        command->previous = pending.previous;
        command->next = &pending;
        pending.previous->next = command;
        pending.previous = command;
    }
    pthread_mutex_unlock(&commands_lock);
    /* If this fails, the command stays pending until a clFinish or the exit. */
    if (work.kind) NEXT(SetEventCallback)(event, OCL_COMPLETE, on_command_over, command);
    else if (!slot) free(command);
}

cl_int layer_RetainEvent(cl_event event) {
    pthread_mutex_lock(&commands_lock);
    struct command *command = command_of(event);
    if (command) command->programs_references++;
    pthread_mutex_unlock(&commands_lock);
    return NEXT(RetainEvent)(event);
}

cl_int layer_ReleaseEvent(cl_event event) {
    pthread_mutex_lock(&commands_lock);
    struct command *command = command_of(event);
    if (command && !--command->programs_references) {
        map_remove(&by_event, (uintptr_t)event);
        if (!command->readers) free(command);
    }
    pthread_mutex_unlock(&commands_lock);
    return NEXT(ReleaseEvent)(event);
}

cl_int layer_GetEventInfo(cl_event event, INFO) {
    if (what != OCL_EVENT_REFERENCE_COUNT || !value)
        return NEXT(GetEventInfo)(event, what, size, value, size_out);
    /* As a reader, so that our reference stays while it is being discounted. */
    pthread_mutex_lock(&commands_lock);
    struct command *command = command_of(event);
    bool held = command && command->readers;
    if (held) command->readers++;
    pthread_mutex_unlock(&commands_lock);
    cl_int result = NEXT(GetEventInfo)(event, what, size, value, size_out);
    if (held && result == OCL_SUCCESS) --*(cl_uint *)value;
    if (held) finish_reading(command, false);
    return result;
}

static cl_int layer_WaitForEvents(cl_uint count, const cl_event *events) {
    struct opencl_call call = opencl_call_begin("clWaitForEvents");
    cl_int result = NEXT(WaitForEvents)(count, events);
    opencl_call_end(&call);
    struct origin origin;
    for (cl_uint at = 0; result == OCL_SUCCESS && at < count; at++)
        if (find_origin(events[at], &origin))
            opencl_call_awaited(&call, origin.track, origin.point_ns);
    return result;
}

static cl_int layer_Finish(cl_command_queue queue) {
    struct opencl_call call = opencl_call_begin("clFinish");
    cl_int result = NEXT(Finish)(queue);
    opencl_call_end(&call);
    struct opencl_stream stream = opencl_stream(queue, false);
    if (result == OCL_SUCCESS && stream.device) {
        opencl_call_awaited(&call, stream.track, ABSENT);
        collect(&stream);
    }
    return result;
}

void opencl_commands_start(void **table) {
    pthread_atfork(NULL, NULL, forget_parents_commands);
    REPLACE(table, RetainEvent);
    REPLACE(table, ReleaseEvent);
    REPLACE(table, GetEventInfo);
    REPLACE(table, WaitForEvents);
    REPLACE(table, Finish);
}
