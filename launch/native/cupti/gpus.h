/* Writes the UUID and name of each GPU into the journal. */
#pragma once

#include <stdbool.h>

#include "cupti/abi.h"

void cupti_describe_gpu(const struct cupti_device *device);
void cupti_gpu_used(void);
/* True if there has been work on a GPU, but no record that describes one. */
bool cupti_gpus_undescribed(void);
