/* Builds CUPTI's records for the Python front end. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "double.h"

#define PLACED(place)                                                                              \
    .start = (place)->start, .end = (place)->end, .deviceId = (place)->device,                     \
    .contextId = (place)->context, .streamId = (place)->stream,                                    \
    .correlationId = (place)->correlation
#define EMIT_WORK(record, place)                                                                   \
    double_emit(&record, sizeof record, (place)->ticket, offsetof(__typeof__(record), start))

static CUpti_ActivityDevice5 gpus[64];
static size_t gpu_count;

/* CUPTI's strings outlive the program's, which Python frees before the last flush. */
const char *double_keep(const char *text) { return strdup(text); }

void double_add_gpu(uint32_t id, const char *name, const char *uuid, const char *mig_uuid,
                    bool visible) {
    if (gpu_count == sizeof gpus / sizeof *gpus) abort();
    CUpti_ActivityDevice5 *gpu = &gpus[gpu_count++];
    *gpu = (CUpti_ActivityDevice5){.kind = CUPTI_ACTIVITY_KIND_DEVICE, .id = id,
                                   .name = strdup(name), .isCudaVisible = visible,
                                   .isMigEnabled = mig_uuid != NULL};
    memcpy(&gpu->uuid, uuid, sizeof gpu->uuid);
    if (mig_uuid) memcpy(&gpu->migUuid, mig_uuid, sizeof gpu->migUuid);
}

void double_announce_gpus(void) {
    for (size_t at = 0; at < gpu_count; at++) double_emit(&gpus[at], sizeof *gpus, 0, 0);
}

/* `shape` is the grid, the block, registers, and static and dynamic shared memory. */
void double_kernel(const struct place *place, const char *name, const int32_t shape[9]) {
    CUpti_ActivityKernel10 kernel = {
        .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, PLACED(place), .name = name,
        .gridX = shape[0], .gridY = shape[1], .gridZ = shape[2],
        .blockX = shape[3], .blockY = shape[4], .blockZ = shape[5],
        .registersPerThread = shape[6], .staticSharedMemory = shape[7],
        .dynamicSharedMemory = shape[8],
    };
    EMIT_WORK(kernel, place);
}

#define NAMED(text, value) if (!strcmp(name, text)) return value

static CUpti_ActivityMemcpyKind route_named(const char *name) {
    NAMED("HtoD", CUPTI_ACTIVITY_MEMCPY_KIND_HTOD);
    NAMED("DtoH", CUPTI_ACTIVITY_MEMCPY_KIND_DTOH);
    NAMED("DtoD", CUPTI_ACTIVITY_MEMCPY_KIND_DTOD);
    NAMED("HtoH", CUPTI_ACTIVITY_MEMCPY_KIND_HTOH);
    NAMED("HtoA", CUPTI_ACTIVITY_MEMCPY_KIND_HTOA);
    NAMED("AtoH", CUPTI_ACTIVITY_MEMCPY_KIND_ATOH);
    NAMED("PtoP", CUPTI_ACTIVITY_MEMCPY_KIND_PTOP);
    abort();
}

static CUpti_ActivityMemoryKind memory_named(const char *name) {
    NAMED("Pageable", CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE);
    NAMED("Pinned", CUPTI_ACTIVITY_MEMORY_KIND_PINNED);
    NAMED("Device", CUPTI_ACTIVITY_MEMORY_KIND_DEVICE);
    NAMED("Array", CUPTI_ACTIVITY_MEMORY_KIND_ARRAY);
    NAMED("Managed", CUPTI_ACTIVITY_MEMORY_KIND_MANAGED);
    abort();
}

void double_copy(const struct place *place, const char *route, const char *source,
                 const char *target, uint64_t bytes) {
#define COPIED PLACED(place), .copyKind = route_named(route), .srcKind = memory_named(source),     \
               .dstKind = memory_named(target), .bytes = bytes
    if (route_named(route) == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP) {
        CUpti_ActivityMemcpyPtoP4 copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY2, COPIED,
                                          .srcDeviceId = place->device,
                                          .dstDeviceId = place->device + 1};
        EMIT_WORK(copy, place);
    } else {
        CUpti_ActivityMemcpy6 copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY, COPIED, .copyCount = 1};
        EMIT_WORK(copy, place);
    }
}

void double_memset(const struct place *place, uint64_t bytes) {
    CUpti_ActivityMemset4 set = {.kind = CUPTI_ACTIVITY_KIND_MEMSET, PLACED(place), .bytes = bytes,
                                 .memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE};
    EMIT_WORK(set, place);
}

static void emit_call(const struct place *place, bool driver, uint32_t id, uint32_t thread) {
    CUpti_ActivityAPI call = {
        .kind = driver ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME, .cbid = id,
        .start = place->start, .end = place->end, .threadId = thread,
        .correlationId = place->correlation,
    };
    double_emit(&call, sizeof call, 0, 0);
}

/* Thread 0 is the calling thread. */
void double_call(const struct place *place, bool driver, uint32_t id, uint32_t thread) {
    if (!double_call_muted(driver ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME, id))
        emit_call(place, driver, id, thread ?: double_thread());
}

static CUpti_ActivitySynchronizationType wait_named(const char *name) {
    NAMED("stream", CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE);
    NAMED("event", CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE);
    NAMED("device", CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE);
    NAMED("stream for event", CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT);
    abort();
}

void double_synchronization(const struct place *place, const char *what, uint32_t event) {
    CUpti_ActivitySynchronization2 wait = {
        .kind = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, .type = wait_named(what),
        .start = place->start, .end = place->end, .correlationId = place->correlation,
        .contextId = place->context,
        .streamId = strstr(what, "stream") ? place->stream : CUPTI_SYNCHRONIZATION_INVALID_VALUE,
        .cudaEventId = strstr(what, "event") ? event : CUPTI_SYNCHRONIZATION_INVALID_VALUE,
        .cudaEventSyncId = place->ticket ?: CUPTI_SYNCHRONIZATION_INVALID_VALUE,
    };
    double_emit(&wait, sizeof wait, 0, 0);
}

void double_event(const struct place *place, uint32_t id) {
    CUpti_ActivityCudaEvent2 event = {
        .kind = CUPTI_ACTIVITY_KIND_CUDA_EVENT, .correlationId = place->correlation,
        .contextId = place->context, .streamId = place->stream, .eventId = id,
        .deviceId = place->device, .cudaEventSyncId = place->ticket,
    };
    double_emit(&event, sizeof event, 0, 0);
}

void double_lazy_loading(const struct place *place) {
    CUpti_ActivityOverhead3 overhead = {
        .kind = CUPTI_ACTIVITY_KIND_OVERHEAD, .start = place->start, .end = place->end,
        .overheadKind = CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING,
        .objectKind = CUPTI_ACTIVITY_OBJECT_THREAD, .objectId.pt = {getpid(), double_thread()},
    };
    double_emit(&overhead, sizeof overhead, 0, 0);
}

/* Returns how many more bytes are allocated once these stalls have been handed over. */
int64_t double_command_buffer_full(uint32_t times) {
    int64_t before = mallinfo2().uordblks;
    while (times--) {
        CUpti_ActivityOverhead3 overhead = {
            .kind = CUPTI_ACTIVITY_KIND_OVERHEAD, .start = double_now(), .end = double_now(),
            .overheadKind = CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL,
            .overheadData = calloc(1, sizeof(CUpti_ActivityOverheadCommandBufferFullData)),
        };
        double_emit(&overhead, sizeof overhead, 0, 0);
    }
    cuptiActivityFlushAll(0);
    return mallinfo2().uordblks - before;
}

/* Launch calls and their kernels, as fast as the client takes them. */
void double_flood(uint32_t launches, const char *const *names, uint32_t name_count,
                  uint32_t shape_count) {
    uint32_t thread = double_thread();
    uint64_t begin = double_now();
    for (uint32_t at = 0; at < launches; at++) {
        struct place place = {.start = begin + UINT64_C(20) * at, .context = 1,
                              .stream = 7 + at % 4, .correlation = at + 1};
        place.end = place.start + 10;
        emit_call(&place, true, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, thread);
        int32_t shape[9] = {1 + at % shape_count, 1, 1, 128, 1, 1, 32, 0, 0};
        double_kernel(&place, names[at % name_count], shape);
    }
}
