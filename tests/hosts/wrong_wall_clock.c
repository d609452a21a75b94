/* Time namespaces leave the wall clock alone. Preloaded, this sets it off by the host's error. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

static long long error_ns;

__attribute__((constructor)) static void read_error(void) {
    FILE *file = fopen("/tmp/wall_clock_error_ns", "re");
    if (!file) return;
    if (fscanf(file, "%lld", &error_ns) != 1) error_ns = 0;
    fclose(file);
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    static int (*real)(clockid_t, struct timespec *);
    if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(clock, now);
    if (result == 0 && clock == CLOCK_REALTIME) {
        long long ns = now->tv_sec * 1000000000LL + now->tv_nsec + error_ns;
        *now = (struct timespec){ns / 1000000000, ns % 1000000000};
    }
    return result;
}
