/* Reads a Python thread's frames without the GIL and without Python's API. The recorder reads its
 * own thread's, which cannot change meanwhile. The sampler reads another process's, which can. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "stacks/python_abi.h"

enum { MOST_PYTHON_FRAMES = 128 };

struct python {
    /* The 12 of 3.12. */
    int minor;
    struct python_layout at;
    uintptr_t code_type;
};

#ifdef IN_SAMPLER
bool python_read(void *into, uintptr_t address, size_t bytes);
#else
static inline bool python_read(void *into, uintptr_t address, size_t bytes) {
    memcpy(into, (const void *)address, bytes);
    return true;
}
#endif

/* 0 if it cannot be read. */
static inline uintptr_t python_word(uintptr_t address) {
    uintptr_t word;
    return python_read(&word, address, sizeof word) ? word : 0;
}

struct python_stack {
    /* The same for two stacks with the same functions at the same instructions. */
    uint64_t key;
    size_t count;
    struct python_frame {
        uintptr_t code;
        /* In bytes from the first; negative before that has run. */
        int32_t instruction;
        /* Whether C called it, so that it has a native frame of the interpreter to itself. */
        bool is_entry;
    } frames[MOST_PYTHON_FRAMES];
};

/* Innermost first. False if the stack changed while it was read. */
bool python_read_stack(const struct python *python, uintptr_t thread, struct python_stack *stack);
/* Defines its frames as paths_frames does. */
int32_t python_define_stack(const struct python *python, const struct python_stack *stack);
