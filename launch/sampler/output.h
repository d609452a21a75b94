/* Writes STEM.stacks, a journal of the sampler's own, and STEM.observed, the rows that refer to it.
 * mpitrace/readers/spool/observations.py reads them. */
#pragma once

#include "spool/journal.h"
#include "thread.h"

/* `offset_ns` turns the sampler's clock into the process's. */
bool output_open(const char *stem, int64_t offset_ns);
/* Lengthens `open` if the two are alike and touch; otherwise writes it and opens `next`. */
void output_extend(struct observation *open, struct observation next);
void output_finish(struct observation *open);
/* False once nothing more can be written. */
bool output_flush(void);
