/* A test double of libcupti. NVIDIA's own headers lay out its records. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

/* Where and when work ran. The Python front end mirrors this. */
struct place {
    uint64_t start, end;
    /* Work on the live GPU, whose times are known only once it has run; 0 in a replay.
     * For a CUDA event and a wait for one: which of the times that it was recorded. */
    uint64_t ticket;
    uint32_t device, context, stream, correlation;
};

/* library.c */

uint64_t double_now(void);
uint32_t double_thread(void);
bool double_call_muted(CUpti_ActivityKind kind, uint32_t id);
/* Hands a record to the client if its kind is enabled. With a ticket, the start and end at
 * `times_offset` are filled in when that work has ended. */
void double_emit(const void *record, size_t size, uint64_t ticket, size_t times_offset);

/* records.c */

void double_announce_gpus(void);

/* gpu.c; its times are CLOCK_REALTIME. */

bool gpu_finished(uint64_t ticket, uint64_t *start, uint64_t *end);
