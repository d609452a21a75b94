/* Builds one line of JSON in memory. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* A line is begun, given fields and handed to the journal's line_commit. */
struct line {
    FILE *stream;
    char *text;
    size_t size;
};
void line_begin(struct line *line, const char *type);
void line_integer(struct line *line, const char *key, int64_t value);
void line_integers(struct line *line, const char *key, const int *values, size_t count);
void line_text(struct line *line, const char *key, const char *value);
