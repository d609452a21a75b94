/* Gets records out of CUPTI: regularly, before a device is reset, and when the process ends. */
#pragma once

#include "cupti/abi.h"

/* CUPTI may ask for buffers from the moment that this returns success. */
int cupti_supply_buffers(void);

/* The subscriber's callback. */
cupti_on_event cupti_on_program_event;

/* Call this with all signals blocked: the thread that it starts must never take the program's. */
void cupti_start_flushing(void *subscriber);

/* Takes CUPTI's last records and leaves it to another profiler, if we were using it. */
void cupti_release(const char *profiler);
