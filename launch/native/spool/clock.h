/* The recorder's clock: the CPU's counter where the kernel trusts it, which is the cheapest to
 * read, and otherwise CLOCK_MONOTONIC_RAW. Pair records turn either into the latter. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

extern bool clock_is_tsc;

/* Called once, before the first reading. */
void clock_choose(void);

static inline int64_t clock_read_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline int64_t clock_ticks(void) {
#ifdef __x86_64__
    if (clock_is_tsc) return __builtin_ia32_rdtsc();
#endif
    return clock_read_ns(CLOCK_MONOTONIC_RAW);
}

/* Another clock read `other_ns` within `error_ticks` of the moment at which ours read `ticks`. */
struct clock_pair {
    int64_t ticks, other_ns, error_ticks;
};

struct clock_pair clock_pair_with(int64_t (*read_other_ns)(void));
