/* Joins the ICD loader's chain of layers when the program starts OpenCL. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "opencl/commands.h"
#include "opencl/enqueue.h"
#include "spool/shield.h"

void *opencl_next[SLOT_COUNT];
/* The loader fills the empty slots from the layer below. */
static void *layer_table[SLOT_COUNT];

/* A call that enqueues nothing, but can take long. */
#define TIMED(type, name, parameters, arguments)                                                   \
    static type layer_##name parameters {                                                          \
        struct opencl_call call = opencl_call_begin("cl" #name);                                   \
        type result = NEXT(name) arguments;                                                        \
        opencl_call_end(&call);                                                                    \
        return result;                                                                             \
    }

#define DEVICES cl_uint count, const cl_device_id *devices
#define ON_ERROR void (*notify)(const char *, const void *, size_t, void *), void *user
#define ON_BUILT void (*notify)(cl_program, void *), void *user

TIMED(cl_int, GetDeviceIDs,
      (cl_platform_id platform, cl_ulong type, cl_uint most, cl_device_id *devices, cl_uint *count),
      (platform, type, most, devices, count))
TIMED(cl_context, CreateContext, (const intptr_t *properties, DEVICES, ON_ERROR, cl_int *error),
      (properties, count, devices, notify, user, error))
TIMED(cl_context, CreateContextFromType,
      (const intptr_t *properties, cl_ulong type, ON_ERROR, cl_int *error),
      (properties, type, notify, user, error))
TIMED(cl_program, CreateProgramWithBinary,
      (cl_context context, DEVICES, const size_t *sizes, const unsigned char **binaries,
       cl_int *statuses, cl_int *error),
      (context, count, devices, sizes, binaries, statuses, error))
TIMED(cl_int, BuildProgram, (cl_program program, DEVICES, const char *flags, ON_BUILT),
      (program, count, devices, flags, notify, user))
TIMED(cl_int, CompileProgram,
      (cl_program program, DEVICES, const char *flags, cl_uint header_count,
       const cl_program *headers, const char **names, ON_BUILT),
      (program, count, devices, flags, header_count, headers, names, notify, user))
TIMED(cl_program, LinkProgram,
      (cl_context context, DEVICES, const char *flags, cl_uint part_count, const cl_program *parts,
       ON_BUILT, cl_int *error),
      (context, count, devices, flags, part_count, parts, notify, user, error))
TIMED(cl_mem, CreateBuffer,
      (cl_context context, cl_ulong flags, size_t size, void *host, cl_int *error),
      (context, flags, size, host, error))
TIMED(cl_int, ReleaseMemObject, (cl_mem object), (object))
TIMED(void *, SVMAlloc, (cl_context context, cl_ulong flags, size_t size, cl_uint alignment),
      (context, flags, size, alignment))
TIMED(cl_int, Flush, (cl_command_queue queue), (queue))

static void layer_SVMFree(cl_context context, void *address) {
    struct opencl_call call = opencl_call_begin("clSVMFree");
    NEXT(SVMFree)(context, address);
    opencl_call_end(&call);
}

static void start(void) {
    opencl_calls_start();
    opencl_devices_start();
    opencl_queues_start(layer_table);
    opencl_commands_start(layer_table);
    opencl_enqueue_start(layer_table);
    REPLACE(layer_table, GetDeviceIDs);
    REPLACE(layer_table, CreateContext);
    REPLACE(layer_table, CreateContextFromType);
    REPLACE(layer_table, CreateProgramWithBinary);
    REPLACE(layer_table, BuildProgram);
    REPLACE(layer_table, CompileProgram);
    REPLACE(layer_table, LinkProgram);
    REPLACE(layer_table, CreateBuffer);
    REPLACE(layer_table, ReleaseMemObject);
    REPLACE(layer_table, SVMAlloc);
    REPLACE(layer_table, SVMFree);
    REPLACE(layer_table, Flush);
}

static void keep_loaded(const void *function) {
    Dl_info library;
    if (dladdr(function, &library))
        dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

/* For `mpitrace doctor`: a loader that is too old ignores OPENCL_LAYERS. */
EXPORT int mpitrace_opencl_attached(void) { return opencl_next[SLOT_Finish] != NULL; }

/* A process may have two loaders, as pyopencl brings its own. Both reach a driver through the
 * handle that a call is given, so the first one's functions serve for both. */
EXPORT void *const *mpitrace_opencl_attach(void *const *below) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    SHIELDED;
    pthread_mutex_lock(&lock);
    if (!mpitrace_opencl_attached()) {
        memcpy(opencl_next, below, sizeof opencl_next);
        keep_loaded(opencl_next[SLOT_Finish]);
        start();
    }
    pthread_mutex_unlock(&lock);
    return layer_table;
}

EXPORT void mpitrace_opencl_stop(void) { opencl_commands_stop(); }
