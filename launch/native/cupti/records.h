/* Turns CUPTI's records into the spool's. Every function may be called from any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void cupti_store_buffer(uint8_t *buffer, size_t filled);
/* Stores what CUPTI's clock and ours read now, and counts what CUPTI has dropped so far. */
void cupti_take_stock(void);

/* The calling thread is the recorder's own, so what CUPTI spends on it stalls nobody. */
void cupti_ignore_this_thread(void);
