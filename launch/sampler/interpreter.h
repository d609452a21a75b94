/* Reads the stacks of the sampled process's Python, through process_vm_readv. */
#pragma once

#include "thread.h"

/* Looks at the journal's new lines for the one that describes Python. True once it can be read. */
bool interpreter_find(const char *stem, pid_t pid);
/* Sets each thread's `python_state`. */
void interpreter_match_threads(struct thread *threads, size_t count);
/* Sets `frame` to the innermost one's number, or ABSENT. False if the stack was torn. */
bool interpreter_read_stack(const struct thread *thread, int32_t *frame);
