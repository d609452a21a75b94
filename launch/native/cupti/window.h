/* Switches CUPTI's records on inside the window that the user chose, and off outside it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns CUPTI's result. After a failure, nothing is left enabled. */
int cupti_start_activities(void);
/* For good. */
void cupti_stop_activities(void);

/* Opens or closes the time window if that is due. Returns the ms until it next may be. */
int64_t cupti_follow_window(void);
/* The program has called cudaProfilerStart or cudaProfilerStop. */
void cupti_capture_requested(bool wanted);
