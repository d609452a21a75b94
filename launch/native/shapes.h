/* Numbers the ways in which kernels are launched, for a kernel record's `detail`. */
#pragma once

#include <stdint.h>

/* What is not known is ABSENT; for a grid or block, in its first element. */
struct shape {
    int32_t grid[3], block[3], registers, static_shared_bytes, dynamic_shared_bytes;
};

/* Defines the shape in the journal at its first use. */
int32_t shape_number(const struct shape *shape);
