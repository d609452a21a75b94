/* The calls that enqueue a command, and the work that each stands for. */
#pragma once

void opencl_enqueue_start(void **table);
