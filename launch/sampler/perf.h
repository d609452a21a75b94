/* Has the kernel sample a thread's registers and the top of its stack as it uses CPU time. */
#pragma once

#include "thread.h"

struct native_sample {
    /* On the kernel's CLOCK_MONOTONIC_RAW, which knows of no time namespace. */
    int64_t kernel_ns;
    /* The innermost frame's number, or ABSENT. */
    int32_t frame;
};

/* Returns 0, or why it failed. */
int ring_open(struct ring *ring, pid_t thread, int64_t period_ns, bool wakes);
/* The oldest sample not yet taken. Adds to `lost` those that found the ring full. */
bool ring_take(struct ring *ring, struct native_sample *sample, uint64_t *lost);
void ring_close(struct ring *ring);
