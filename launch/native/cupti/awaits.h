/* Finds the stream that each synchronise waited for. The caller holds the records' lock. */
#pragma once

#include <stdbool.h>

#include "cupti/abi.h"

void awaits_learn_stream(struct cupti_stream stream, uint32_t track);
void awaits_learn_event(const struct cupti_event *event);

typedef void await_store(const struct cupti_synchronization *wait, uint32_t track);
/* Stores the wait now if its stream is known, and otherwise keeps it for a while. */
void awaits_add(const void *record, await_store *store);
void awaits_retry(await_store *store);
