/* A stub of libnvidia-ml. Its readings are simulated; pynvml's own structures give the layouts. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_SUPPORTED = 3, NO_PERMISSION = 4, DRIVER_NOT_LOADED = 9 };
enum { SM_CLOCK = 1, POWER_CAP = 4, OCCUPANCY = 3 };
typedef unsigned long long wide;

int nvmlInitWithFlags(void) {
    const char *fault = getenv("NVML_STUB_FAULT") ?: "";
    while (!strcmp(fault, "hang")) pause();
    return strcmp(fault, "refuse") ? 0 : DRIVER_NOT_LOADED;
}

/* The first GPU is another job's. */
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = 5, 0; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **gpu) {
    return *gpu = gpu, index ? 0 : NO_PERMISSION;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, void **gpu) { return *gpu = gpu, 0; }
int nvmlDeviceGetName(void *gpu, char *name) { return strcpy(name, "Simulated GPU"), 0; }
int nvmlDeviceGetUtilizationRates(void *gpu, unsigned *rates) { return rates[0] = 73, 0; }
int nvmlDeviceGetMemoryInfo(void *gpu, wide *memory) { return memory[2] = 5ull << 32, 0; }
int nvmlDeviceGetPowerUsage(void *gpu, unsigned *milliwatts) { return *milliwatts = 250000, 0; }
int nvmlDeviceGetCurrentClocksThrottleReasons(void *gpu, wide *why) { return *why = POWER_CAP, 0; }
int nvmlDeviceGetMPSComputeRunningProcesses_v3(void *gpu, unsigned *count) { return *count = 0; }

int nvmlDeviceGetClockInfo(void *gpu, int clock, unsigned *mhz) {
    return *mhz = 1980, clock == SM_CLOCK ? 0 : NOT_SUPPORTED;
}

struct query {
    unsigned version, count;
    int *earlier, *later;
    struct { unsigned id, result; double value; char *texts[3]; } metrics[];
};

int nvmlGpmQueryDeviceSupport(void *gpu, unsigned *support) { return support[1] = 1, 0; }
int nvmlGpmSampleAlloc(int **sample) { return *sample = malloc(sizeof **sample), 0; }

int nvmlGpmSampleGet(void *gpu, int *sample) {
    static int taken;
    return *sample = ++taken, 0;
}

int nvmlGpmMetricsGet(struct query *query) {
    if (*query->later != *query->earlier + 1) abort();
    for (unsigned at = 0; at < query->count; at++) {
        query->metrics[at].value = 40 + query->metrics[at].id;
        query->metrics[at].result = query->metrics[at].id == OCCUPANCY ? NOT_SUPPORTED : 0;
    }
    return 0;
}
