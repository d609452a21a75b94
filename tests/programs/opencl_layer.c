/* A user's own layer. It sets the device's clock CLOCK_OFFSET_NS apart from the host's. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdlib.h>

static cl_icd_dispatch below, table;

static cl_int offset_times(cl_event event, cl_profiling_info what, size_t size, void *value,
                           size_t *size_out) {
    cl_int result = below.clGetEventProfilingInfo(event, what, size, value, size_out);
    if (!result && value) *(cl_ulong *)value += atoll(getenv("CLOCK_OFFSET_NS"));
    return result;
}

cl_int clGetLayerInfo(cl_layer_info what, size_t size, void *value, size_t *size_out) {
    if (what != CL_LAYER_API_VERSION || (value && size < sizeof(cl_uint))) return CL_INVALID_VALUE;
    if (value) *(cl_uint *)value = CL_LAYER_API_VERSION_100;
    if (size_out) *size_out = sizeof(cl_uint);
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *target, cl_uint *count_out,
                   const cl_icd_dispatch **table_out) {
    (void)count;
    below = *target;
    table.clGetEventProfilingInfo = offset_times;
    *count_out = sizeof table / sizeof(void *);
    *table_out = &table;
    return CL_SUCCESS;
}

cl_int clInitLayerWithProperties(cl_uint count, const cl_icd_dispatch *target, cl_uint *count_out,
                                 const cl_icd_dispatch **table_out, const cl_ulong *properties) {
    (void)properties;
    return clInitLayer(count, target, count_out, table_out);
}

cl_int clDeinitLayer(void) { return CL_SUCCESS; }
