/* Numbers frames and call paths, and defines each in the journal at its first use. Callers lock.
 * mpitrace/model/stacks.py describes the tables that these lines make up. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

#include "layout.h"

/* A file's or a function's name. */
int32_t paths_text(const char *text);
/* A program or library. `notes` is its segment with the build id, or NULL. */
int32_t paths_module(const char *path, const void *notes, size_t bytes);
/* Whether a PT_NOTE segment has a build id. */
bool has_build_id(const void *notes, size_t bytes);

/* `frames` are innermost first, and their `caller` is set here. The innermost one's number, or
 * ABSENT if there is none or memory is used up. */
int32_t paths_frames(struct frame *frames, size_t count);
/* ABSENT if both are. */
int32_t paths_path(int32_t native_frame, int32_t python_frame, bool sampled);

/* Whether so many frames are defined that a new path should have only its innermost. */
bool paths_are_many(void);
/* For a forked child, which has a journal of its own. */
void paths_forget(void);
