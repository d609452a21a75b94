/* Launches an empty kernel in batches, and prints the median batch's time for one launch in ns.
 * With the argument `profiled`, it times each kernel itself by OpenCL's events. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BATCHES = 101, LAUNCHES = 500 };

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static int rising(const void *one, const void *other) {
    double difference = *(const double *)one - *(const double *)other;
    return (difference > 0) - (difference < 0);
}

int main(int count, char **words) {
    int profiled = count > 1 && !strcmp(words[1], "profiled");
    cl_platform_id platforms[8];
    cl_uint platform_count = 0;
    cl_device_id device = NULL;
    clGetPlatformIDs(8, platforms, &platform_count);
    while (platform_count-- && !device)
        clGetDeviceIDs(platforms[platform_count], CL_DEVICE_TYPE_CPU, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_queue_properties flags[] = {CL_QUEUE_PROPERTIES, profiled ? CL_QUEUE_PROFILING_ENABLE : 0, 0};
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, flags, NULL);
    const char *source = "__kernel void empty(void) {}";
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, "", NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "empty", NULL);

    double times_ns[BATCHES];
    cl_event events[LAUNCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        size_t one = 1;
        cl_ulong time;
        double start_ns = now_ns();
        for (int at = 0; at < LAUNCHES; at++)
            if (clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL,
                                       profiled ? &events[at] : NULL))
                return 1;
        clFinish(queue);
        for (int at = 0; profiled && at < LAUNCHES; at++) {
            clGetEventProfilingInfo(events[at], CL_PROFILING_COMMAND_START, sizeof time, &time, NULL);
            clGetEventProfilingInfo(events[at], CL_PROFILING_COMMAND_END, sizeof time, &time, NULL);
            clReleaseEvent(events[at]);
        }
        times_ns[batch] = (now_ns() - start_ns) / LAUNCHES;
    }
    qsort(times_ns, BATCHES, sizeof *times_ns, rising);
    printf("%.0f %d\n", times_ns[BATCHES / 2], BATCHES * LAUNCHES);
}
