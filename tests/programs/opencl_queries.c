/* Prints what OpenCL tells a program of its queues and events, and leaves a command waiting for
 * ever on a user event. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>

static void describe(cl_context context, cl_command_queue queue, cl_mem buffer) {
    cl_ulong flags, list[8] = {0}, time;
    cl_uint references;
    size_t size = 0;
    clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL);
    clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size);
    printf("flags %lu, list of %zu bytes: %lu %lu\n", flags, size, list[0], list[1]);

    cl_event gate = clCreateUserEvent(context, NULL), filled;
    clEnqueueFillBuffer(queue, buffer, "x", 1, 0, 64, 1, &gate, &filled);
    clGetEventInfo(filled, CL_EVENT_REFERENCE_COUNT, sizeof references, &references, NULL);
    printf("references %u\n", references);
    clSetUserEventStatus(gate, CL_COMPLETE);
    clFinish(queue);
    printf("timing %d\n",
           clGetEventProfilingInfo(filled, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    printf("past the end %d\n", clEnqueueFillBuffer(queue, buffer, "x", 1, 64, 64, 0, NULL, NULL));
    clReleaseEvent(filled);
}

int main(void) {
    cl_platform_id platforms[8];
    cl_uint count = 0;
    cl_device_id device = NULL;
    clGetPlatformIDs(8, platforms, &count);
    while (count-- && !device) clGetDeviceIDs(platforms[count], CL_DEVICE_TYPE_CPU, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_mem buffer = clCreateBuffer(context, 0, 64, NULL, NULL);
    cl_queue_properties plain[] = {CL_QUEUE_PROPERTIES, 0, 0};
    cl_queue_properties timed[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    describe(context, queue, buffer);
    describe(context, clCreateCommandQueueWithProperties(context, device, NULL, NULL), buffer);
    describe(context, clCreateCommandQueueWithProperties(context, device, plain, NULL), buffer);
    describe(context, clCreateCommandQueueWithProperties(context, device, timed, NULL), buffer);

    cl_event never = clCreateUserEvent(context, NULL);
    return clEnqueueFillBuffer(queue, buffer, "x", 1, 0, 64, 1, &never, NULL);
}
