/* Finds what each synchronise and each stream waited for. The caller holds the records' lock. */
#pragma once

#include <stdbool.h>

#include "cupti/abi.h"

void awaits_learn_stream(struct cupti_stream stream, uint32_t track);
void awaits_learn_event(const struct cupti_event *event);
/* A call such as cudaEventRecord. */
void awaits_learn_recording_call(const struct cupti_call *call);

struct await {
    struct cupti_synchronization wait;
    /* `waiting_track` is set only if it is a stream that waits. */
    uint32_t awaited_track, waiting_track;
    /* How long before the wait its event was recorded, or ABSENT. */
    int64_t before_ns;
};

typedef void await_store(const struct await *await);
/* Stores the wait now if its streams are known, and otherwise keeps it for a while. */
void awaits_add(const void *record, await_store *store);
void awaits_retry(await_store *store);
