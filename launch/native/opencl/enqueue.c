#include "opencl/enqueue.h"

#include <pthread.h>
#include <stdlib.h>

#include "map.h"
#include "opencl/commands.h"
#include "shapes.h"

static struct record work_of(enum kind kind, const char *name, int64_t bytes) {
    struct record work = BLANK_RECORD;
    work.kind = kind;
    work.name = opencl_name(name);
    work.bytes = bytes;
    return work;
}

static struct record transfer(const char *name, enum direction direction, int64_t bytes) {
    struct record work = work_of(KIND_COPY, name, bytes);
    work.variant = direction;
    return work;
}

#define TO_HOST(bytes) transfer("Memcpy DtoH", DIRECTION_DTOH, bytes)
#define TO_DEVICE(bytes) transfer("Memcpy HtoD", DIRECTION_HTOD, bytes)
#define ON_DEVICE(bytes) transfer("Memcpy DtoD", DIRECTION_DTOD, bytes)
#define FILL(bytes) work_of(KIND_MEMSET, "Memset", bytes)
#define MIGRATION(flags)                                                                           \
    transfer("Migrate", flags & OCL_MIGRATE_MEM_OBJECT_HOST ? DIRECTION_DTOH : DIRECTION_HTOD, ABSENT)
#define NO_WORK BLANK_RECORD

static int64_t volume(const size_t *region) { return region[0] * region[1] * region[2]; }

static int64_t image_bytes(cl_mem image, const size_t *region) {
    size_t pixel_bytes;
    if (!ASK(Image, image, OCL_IMAGE_ELEMENT_SIZE, &pixel_bytes)) return ABSENT;
    return pixel_bytes * volume(region);
}

static struct record named_kernel(cl_kernel kernel) {
    char name[256], *long_name = NULL;
    size_t size;
    if (ASK(Kernel, kernel, OCL_KERNEL_FUNCTION_NAME, &name))
        return work_of(KIND_KERNEL, name, ABSENT);
    bool known = !NEXT(GetKernelInfo)(kernel, OCL_KERNEL_FUNCTION_NAME, 0, NULL, &size) &&
                 (long_name = malloc(size)) &&
                 !NEXT(GetKernelInfo)(kernel, OCL_KERNEL_FUNCTION_NAME, size, long_name, NULL);
    struct record work = work_of(KIND_KERNEL, known ? long_name : "unnamed kernel", ABSENT);
    free(long_name);
    return work;
}

/* The grid counts work-groups; or work-items, where the program leaves their grouping open. */
static struct record launch(cl_kernel kernel, cl_uint axes, const size_t *items,
                            const size_t *group) {
    struct record work = named_kernel(kernel);
    struct shape shape = {{1, 1, 1}, {1, 1, 1}, ABSENT, ABSENT, ABSENT};
    if (!items || axes > 3) return work;
    for (cl_uint axis = 0; axis < axes; axis++) {
        size_t block = group && group[axis] ? group[axis] : 1;
        size_t grid = (items[axis] + block - 1) / block;
        if (grid > INT32_MAX) return work;
        shape.grid[axis] = grid;
        shape.block[axis] = block;
    }
    if (!group) *shape.block = ABSENT;
    work.detail = shape_number(&shape);
    return work;
}

/* By its address, the bytes that unmapping a region writes back. */
static struct map mappings;
static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;

static void forget_parents_mappings(void) {
    mappings_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    mappings = (struct map){0};
}

static struct record mapping(const void *address, cl_ulong flags, int64_t bytes) {
    pthread_mutex_lock(&mappings_lock);
    uint64_t *written = map_insert(&mappings, (uintptr_t)address);
    if (written) *written = flags == OCL_MAP_READ ? 0 : bytes;
    pthread_mutex_unlock(&mappings_lock);
    if (flags & OCL_MAP_WRITE_INVALIDATE_REGION) return transfer("Map", DIRECTION_UNKNOWN, 0);
    return transfer("Map", DIRECTION_DTOH, bytes);
}

static struct record unmapping(const void *address) {
    pthread_mutex_lock(&mappings_lock);
    uint64_t *written = map_find(&mappings, (uintptr_t)address);
    int64_t bytes = written ? (int64_t)*written : ABSENT;
    map_remove(&mappings, (uintptr_t)address);
    pthread_mutex_unlock(&mappings_lock);
    return transfer("Unmap", bytes > 0 ? DIRECTION_HTOD : DIRECTION_UNKNOWN, bytes);
}

#define EVENTS cl_uint wait_count, const cl_event *wait_list, cl_event *event

/* `work` is worked out only after success, when its arguments are known to be valid. */
#define FOLLOW(name, real_call, succeeded, blocks, work)                                           \
    struct opencl_call call = opencl_call_begin("clEnqueue" #name);                                \
    cl_event own = NULL, *wanted = event || !call.recorded ? event : &own;                         \
    __auto_type result = real_call;                                                                \
    opencl_call_end(&call);                                                                        \
    if (call.recorded && (succeeded))                                                              \
        opencl_follow(&(struct opencl_enqueued){&call, queue, blocks, wait_count, wait_list,       \
                                                *wanted, event != NULL},                           \
                      work);                                                                       \
    else if (own) NEXT(ReleaseEvent)(own);                                                         \
    return result

#define ENQUEUE(name, parameters, arguments, blocks, work)                                         \
    static cl_int layer_Enqueue##name(UNPACK parameters, EVENTS) {                                 \
        FOLLOW(name, NEXT(Enqueue##name)(UNPACK arguments, wait_count, wait_list, wanted),         \
               result == OCL_SUCCESS, blocks, work);                                               \
    }

#define ENQUEUE_MAP(name, parameters, arguments, bytes)                                            \
    static void *layer_Enqueue##name(UNPACK parameters, EVENTS, cl_int *error) {                   \
        FOLLOW(name, NEXT(Enqueue##name)(UNPACK arguments, wait_count, wait_list, wanted, error),  \
               result != NULL, blocking, mapping(result, flags, bytes));                           \
    }

#define QUEUE cl_command_queue queue
#define BLOCKING cl_uint blocking
#define BOX const size_t *from, const size_t *to, const size_t *region
#define PITCHES size_t row, size_t slice, size_t other_row, size_t other_slice

ENQUEUE(NDRangeKernel,
        (QUEUE, cl_kernel kernel, cl_uint axes, const size_t *offset, const size_t *items,
         const size_t *group),
        (queue, kernel, axes, offset, items, group), false, launch(kernel, axes, items, group))
ENQUEUE(Task, (QUEUE, cl_kernel kernel), (queue, kernel), false,
        launch(kernel, 1, &(size_t){1}, &(size_t){1}))
ENQUEUE(NativeKernel,
        (QUEUE, void (*function)(void *), void *data, size_t size, cl_uint count,
         const cl_mem *buffers, const void **places),
        (queue, function, data, size, count, buffers, places), false,
        work_of(KIND_KERNEL, "native kernel", ABSENT))

ENQUEUE(ReadBuffer, (QUEUE, cl_mem buffer, BLOCKING, size_t offset, size_t size, void *host),
        (queue, buffer, blocking, offset, size, host), blocking, TO_HOST(size))
ENQUEUE(WriteBuffer, (QUEUE, cl_mem buffer, BLOCKING, size_t offset, size_t size, const void *host),
        (queue, buffer, blocking, offset, size, host), blocking, TO_DEVICE(size))
ENQUEUE(CopyBuffer, (QUEUE, cl_mem source, cl_mem target, size_t from, size_t to, size_t size),
        (queue, source, target, from, to, size), false, ON_DEVICE(size))
ENQUEUE(FillBuffer,
        (QUEUE, cl_mem buffer, const void *pattern, size_t period, size_t offset, size_t size),
        (queue, buffer, pattern, period, offset, size), false, FILL(size))

ENQUEUE(ReadBufferRect, (QUEUE, cl_mem buffer, BLOCKING, BOX, PITCHES, void *host),
        (queue, buffer, blocking, from, to, region, row, slice, other_row, other_slice, host),
        blocking, TO_HOST(volume(region)))
ENQUEUE(WriteBufferRect, (QUEUE, cl_mem buffer, BLOCKING, BOX, PITCHES, const void *host),
        (queue, buffer, blocking, from, to, region, row, slice, other_row, other_slice, host),
        blocking, TO_DEVICE(volume(region)))
ENQUEUE(CopyBufferRect, (QUEUE, cl_mem source, cl_mem target, BOX, PITCHES),
        (queue, source, target, from, to, region, row, slice, other_row, other_slice), false,
        ON_DEVICE(volume(region)))

#define AREA const size_t *origin, const size_t *region

ENQUEUE(ReadImage, (QUEUE, cl_mem image, BLOCKING, AREA, size_t row, size_t slice, void *host),
        (queue, image, blocking, origin, region, row, slice, host), blocking,
        TO_HOST(image_bytes(image, region)))
ENQUEUE(WriteImage,
        (QUEUE, cl_mem image, BLOCKING, AREA, size_t row, size_t slice, const void *host),
        (queue, image, blocking, origin, region, row, slice, host), blocking,
        TO_DEVICE(image_bytes(image, region)))
ENQUEUE(CopyImage, (QUEUE, cl_mem source, cl_mem target, BOX),
        (queue, source, target, from, to, region), false, ON_DEVICE(image_bytes(source, region)))
ENQUEUE(CopyImageToBuffer, (QUEUE, cl_mem image, cl_mem buffer, AREA, size_t offset),
        (queue, image, buffer, origin, region, offset), false,
        ON_DEVICE(image_bytes(image, region)))
ENQUEUE(CopyBufferToImage, (QUEUE, cl_mem buffer, cl_mem image, size_t offset, AREA),
        (queue, buffer, image, offset, origin, region), false,
        ON_DEVICE(image_bytes(image, region)))
ENQUEUE(FillImage, (QUEUE, cl_mem image, const void *colour, AREA),
        (queue, image, colour, origin, region), false, FILL(image_bytes(image, region)))

ENQUEUE_MAP(MapBuffer, (QUEUE, cl_mem buffer, BLOCKING, cl_ulong flags, size_t offset, size_t size),
            (queue, buffer, blocking, flags, offset, size), size)
ENQUEUE_MAP(MapImage,
            (QUEUE, cl_mem image, BLOCKING, cl_ulong flags, AREA, size_t *row, size_t *slice),
            (queue, image, blocking, flags, origin, region, row, slice), image_bytes(image, region))
ENQUEUE(UnmapMemObject, (QUEUE, cl_mem object, void *address), (queue, object, address), false,
        unmapping(address))
ENQUEUE(MigrateMemObjects, (QUEUE, cl_uint count, const cl_mem *objects, cl_ulong flags),
        (queue, count, objects, flags), false, MIGRATION(flags))

/* Shared virtual memory has no side, so a copy of it has no direction. */
ENQUEUE(SVMMemcpy, (QUEUE, BLOCKING, void *target, const void *source, size_t size),
        (queue, blocking, target, source, size), blocking,
        transfer("Memcpy", DIRECTION_UNKNOWN, size))
ENQUEUE(SVMMemFill, (QUEUE, void *target, const void *pattern, size_t period, size_t size),
        (queue, target, pattern, period, size), false, FILL(size))
ENQUEUE(SVMMap, (QUEUE, BLOCKING, cl_ulong flags, void *address, size_t size),
        (queue, blocking, flags, address, size), blocking, mapping(address, flags, size))
ENQUEUE(SVMUnmap, (QUEUE, void *address), (queue, address), false, unmapping(address))
ENQUEUE(SVMMigrateMem,
        (QUEUE, cl_uint count, const void **addresses, const size_t *sizes, cl_ulong flags),
        (queue, count, addresses, sizes, flags), false, MIGRATION(flags))

ENQUEUE(MarkerWithWaitList, (QUEUE), (queue), false, NO_WORK)
ENQUEUE(BarrierWithWaitList, (QUEUE), (queue), false, NO_WORK)

void opencl_enqueue_start(void **table) {
    pthread_atfork(NULL, NULL, forget_parents_mappings);
    REPLACE(table, EnqueueNDRangeKernel);
    REPLACE(table, EnqueueTask);
    REPLACE(table, EnqueueNativeKernel);
    REPLACE(table, EnqueueReadBuffer);
    REPLACE(table, EnqueueWriteBuffer);
    REPLACE(table, EnqueueCopyBuffer);
    REPLACE(table, EnqueueFillBuffer);
    REPLACE(table, EnqueueReadBufferRect);
    REPLACE(table, EnqueueWriteBufferRect);
    REPLACE(table, EnqueueCopyBufferRect);
    REPLACE(table, EnqueueReadImage);
    REPLACE(table, EnqueueWriteImage);
    REPLACE(table, EnqueueCopyImage);
    REPLACE(table, EnqueueCopyImageToBuffer);
    REPLACE(table, EnqueueCopyBufferToImage);
    REPLACE(table, EnqueueFillImage);
    REPLACE(table, EnqueueMapBuffer);
    REPLACE(table, EnqueueMapImage);
    REPLACE(table, EnqueueUnmapMemObject);
    REPLACE(table, EnqueueMigrateMemObjects);
    REPLACE(table, EnqueueSVMMemcpy);
    REPLACE(table, EnqueueSVMMemFill);
    REPLACE(table, EnqueueSVMMap);
    REPLACE(table, EnqueueSVMUnmap);
    REPLACE(table, EnqueueSVMMigrateMem);
    REPLACE(table, EnqueueMarkerWithWaitList);
    REPLACE(table, EnqueueBarrierWithWaitList);
}
