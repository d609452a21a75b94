/* Writes the UUID and name of each GPU into the journal. */
#pragma once

#include <stdbool.h>

#include "cupti/abi.h"

void cupti_gpu_used(uint32_t number);
/* Asks the driver about the GPUs that have had work. Never from inside CUDA or CUPTI. */
void cupti_identify_gpus(void);
/* For when the driver does not answer, as after it has shut down. */
void cupti_describe_gpu(const struct cupti_device *device);
/* True if there has been work on a GPU, but nothing that describes one. */
bool cupti_gpus_undescribed(void);
