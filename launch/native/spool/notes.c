/* The lines of the journal that both the recorder and the sampler write. */
#include <stdarg.h>

#include "spool/journal.h"

void journal_note(const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct line line;
    line_begin(&line, "note");
    line_text(&line, "text", text);
    line_commit(&line);
}

void journal_setting(const char *key, const char *value) {
    struct line line;
    line_begin(&line, "setting");
    line_text(&line, "key", key);
    line_text(&line, "value", value);
    line_commit(&line);
}
