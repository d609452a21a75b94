/* Reads what NCCL says of its calls in the payloads of its NVTX ranges. */
#pragma once

#include "layout.h"
#include "nvtx/abi.h"

void nccl_learn_schema(uint64_t id, const struct nvtx_schema *schema);
/* The facts of a call to the function `name`, whose range began with these payloads. */
struct record nccl_call(const char *name, const struct nvtx_payload *payloads, size_t count);
/* A call that makes a communicator learns its hash, and our rank in it, only as it returns. */
void nccl_describe_result(struct record *call, const struct nvtx_payload *payloads, size_t count);
