/* Puts the file into the records of MPI-IO calls. Every MPI's file handle is a pointer. */
#pragma once

#include "mpi/call.h"

void describe_file_by_name(struct call *call, const char *path);
void describe_file(struct call *call, word file);
/* After a call that was described by name; `created` is where it has put the handle. */
void file_opened(struct call *call, const void *created);
void file_closing(struct call *call, const void *freed);
/* A read may end early, at the end of the file. */
void describe_bytes_read(struct record *record, const void *status);
