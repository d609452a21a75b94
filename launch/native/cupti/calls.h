/* Which CUDA calls are kept, and their names. No lock may be held, since these call CUPTI. */
#pragma once

#include <stdbool.h>

#include "cupti/abi.h"

/* Asks CUPTI not to record the calls that are never stored. */
void cupti_mute_chatter(void);
bool cupti_is_chatter(const struct cupti_call *call);

struct cupti_function {
    /* The name's number in the journal. */
    uint32_t name;
    bool is_poll, records_event;
};

struct cupti_function cupti_function_of(const struct cupti_call *call);
