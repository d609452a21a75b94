/* The OpenCL layer that the ICD loader finds in OPENCL_LAYERS; it hands over to the recorder.
 * A library of its own, since the recorder is preloaded: exported there, these names would take
 * the place of every other layer's own. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "opencl/abi.h"

#define EXPORT __attribute__((visibility("default")))

static __typeof__(mpitrace_opencl_stop) *stop;

static void *open_recorder(void) {
    char path[PATH_MAX];
    Dl_info self;
    if (!dladdr(&stop, &self)) return NULL;
    int folder = basename(self.dli_fname) - self.dli_fname;
    snprintf(path, sizeof path, "%.*slibmpitrace_recorder.so", folder, self.dli_fname);
    return dlopen(path, RTLD_LAZY);
}

static cl_int attach(cl_uint count, void *const *below, cl_uint *count_out,
                     void *const **table_out) {
    void *recorder = open_recorder();
    __typeof__(mpitrace_opencl_attach) *join =
        recorder ? dlsym(recorder, "mpitrace_opencl_attach") : NULL;
    if (!join || !below || !count_out || !table_out || count < SLOT_COUNT) return OCL_INVALID_VALUE;
    stop = dlsym(recorder, "mpitrace_opencl_stop");
    *count_out = SLOT_COUNT;
    *table_out = join(below);
    return OCL_SUCCESS;
}

EXPORT cl_int clGetLayerInfo(INFO) {
    static const cl_uint version = OCL_LAYER_API_VERSION_100;
    static const char name[] = "mpitrace";
    size_t needed = what == OCL_LAYER_NAME ? sizeof name : sizeof version;
    if ((what != OCL_LAYER_NAME && what != OCL_LAYER_API_VERSION) || (value && size < needed))
        return OCL_INVALID_VALUE;
    if (value) memcpy(value, what == OCL_LAYER_NAME ? (const void *)name : &version, needed);
    if (size_out) *size_out = needed;
    return OCL_SUCCESS;
}

EXPORT cl_int clInitLayer(cl_uint count, void *const *below, cl_uint *count_out,
                          void *const **table_out) {
    return attach(count, below, count_out, table_out);
}

/* ocl-icd 2.3.5 rejects a layer that lacks these two. */

EXPORT cl_int clInitLayerWithProperties(cl_uint count, void *const *below, cl_uint *count_out,
                                        void *const **table_out, const cl_ulong *properties) {
    (void)properties;
    return attach(count, below, count_out, table_out);
}

EXPORT cl_int clDeinitLayer(void) {
    if (stop) stop();
    return OCL_SUCCESS;
}
