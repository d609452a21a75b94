#include "spool/line.h"

#include <inttypes.h>

void line_begin(struct line *line, const char *type) {
    line->stream = open_memstream(&line->text, &line->size);
    if (line->stream) fprintf(line->stream, "{\"type\":\"%s\"", type);
}

void line_integer(struct line *line, const char *key, int64_t value) {
    if (line->stream) fprintf(line->stream, ",\"%s\":%" PRId64, key, value);
}

void line_integers(struct line *line, const char *key, const int *values, size_t count) {
    if (!line->stream) return;
    fprintf(line->stream, ",\"%s\":[", key);
    for (size_t at = 0; at < count; at++) fprintf(line->stream, at ? ",%d" : "%d", values[at]);
    fputc(']', line->stream);
}

void line_text(struct line *line, const char *key, const char *value) {
    if (!line->stream) return;
    fprintf(line->stream, ",\"%s\":\"", key);
    for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
        if (*at < ' ' || *at == '"' || *at == '\\') fprintf(line->stream, "\\u%04x", *at);
        else fputc(*at, line->stream);
    }
    fputc('"', line->stream);
}
