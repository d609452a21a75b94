/* Finds a frame's caller from the tables that compilers write for exceptions (.eh_frame).
 *
 * libgcc's unwinder cannot read a copy of a stack, faults on a damaged one, and takes 100 ns for
 * each frame. This follows only the stack and frame pointers, and stops at any other rule. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_NATIVE_FRAMES = 64 };

/* Where the caller's stack pointer is: at an offset from a register, or (in a function that
 * realigns its stack) stored at an offset from the frame pointer. */
enum frame_base { BASE_UNKNOWN, BASE_STACK_POINTER, BASE_FRAME_POINTER, BASE_STORED };

/* One word, so that a map can hold it. */
union unwind_rule {
    struct {
        uint32_t base : 2;
        int32_t offset : 30;
        /* From the caller's stack pointer; 0 if the value is still in its register. */
        int16_t return_at, frame_pointer_at;
    };
    uint64_t word;
};

/* `header` is a module's .eh_frame_hdr, and the instruction lies `distance` bytes from it. */
union unwind_rule unwind_rule_at(const uint8_t *header, int64_t distance);

/* The words on which an unwinding depended: while they stay the same, so does its result. */
struct stack_words {
    size_t count;
    uintptr_t addresses[3 * MOST_NATIVE_FRAMES];
};

struct unwinding {
    /* Within the running instruction, or within the call that is waiting to return. */
    uintptr_t instruction;
    uintptr_t stack_pointer, frame_pointer, link_register;
    /* Where `frame_pointer` was read, or 0. */
    uintptr_t frame_pointer_from;
    /* The stack ends at `top`. An address plus `shift` is where its word can be read. */
    uintptr_t top, shift;
    /* May be NULL. */
    struct stack_words *read;
};

/* Moves on to the caller. False if there is none, or it cannot be told. */
bool unwind_step(struct unwinding *unwinding, union unwind_rule rule);

/* On aarch64, the upper bits of a return address may be a signature. */
static inline uintptr_t call_before(uintptr_t return_address) {
    return (return_address & ((UINT64_C(1) << 48) - 1)) - 1;
}
