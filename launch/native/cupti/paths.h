/* The call paths of launches, copies and synchronises. CUPTI's records come later and on another
 * thread, so each path is taken as its call begins, and kept under the call's correlation. */
#pragma once

#include <stdbool.h>

#include "cupti/abi.h"

void cupti_ask_for_paths(void *subscriber);
/* True if this callback was one of those, and has been dealt with. */
bool cupti_take_path(uint32_t domain, uint32_t id, const struct cupti_callback *call);
/* ABSENT if none was taken, or a million calls have been made since. */
int32_t cupti_path_of(uint32_t correlation);
