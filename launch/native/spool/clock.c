#include "spool/clock.h"

#include <stdio.h>
#include <string.h>

bool clock_is_tsc;

void clock_choose(void) {
    char source[32];
    FILE *file = fopen("/sys/devices/system/clocksource/clocksource0/current_clocksource", "re");
    if (!file) return;
    clock_is_tsc = fgets(source, sizeof source, file) && strcmp(source, "tsc\n") == 0;
    fclose(file);
}

/* The CPU may run rdtsc ahead of the code around it. */
static int64_t ordered_ticks(void) {
#ifdef __x86_64__
    __builtin_ia32_lfence();
#endif
    return clock_ticks();
}

struct clock_pair clock_pair_with(int64_t (*read_other_ns)(void)) {
    struct clock_pair best = {.error_ticks = INT64_MAX};
    /* The tightest of a few tries, as an interrupt can fall into any one. */
    for (int try = 0; try < 4; try++) {
        int64_t before = ordered_ticks(), other_ns = read_other_ns(), after = ordered_ticks();
        int64_t error = (after - before + 1) / 2;
        if (error < best.error_ticks) best = (struct clock_pair){before + error, other_ns, error};
    }
    return best;
}
