#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "options.h"

/* What is open is lost if the sampler is killed with the job, and unknown to `status`. */
enum { LONGEST_OPEN_NS = 400 * MILLISECOND };

static FILE *lines, *rows;
static int64_t clock_offset_ns;
/* The rank's counter for --max-size. */
static uint64_t *spent;

static FILE *create(const char *stem, const char *suffix) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.%s", stem, suffix);
    return fopen(path, "we");
}

static void map_budget(const char *stem) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*sspent", (int)(strrchr(stem, '/') + 1 - stem), stem);
    int file = open(path, O_RDWR);
    void *mapping = mmap(NULL, sizeof *spent, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapping != MAP_FAILED) spent = mapping;
    close(file);
}

static void spend(size_t bytes) {
    if (spent) __atomic_add_fetch(spent, bytes, __ATOMIC_RELAXED);
}

bool output_open(const char *stem, int64_t offset_ns) {
    clock_offset_ns = offset_ns;
    if (options()->most_bytes) map_budget(stem);
    return (rows = create(stem, "observed")) && (lines = create(stem, "stacks"));
}

void line_commit(struct line *line) {
    if (!line->stream || fclose(line->stream)) _exit(1); /* Later numbers would be wrong. */
    fprintf(lines, "%s}\n", line->text);
    spend(line->size);
    free(line->text);
}

void output_finish(struct observation *open) {
    open->start_ns += clock_offset_ns;
    open->end_ns += clock_offset_ns;
    if (open->end_ns > open->start_ns && open->end_ns > options()->window_start_ns &&
        open->start_ns < options()->window_end_ns) {
        fwrite(open, sizeof *open, 1, rows);
        spend(sizeof *open);
    }
    *open = (struct observation){0};
}

void output_extend(struct observation *open, struct observation next) {
    if (open->end_ns == next.start_ns && open->path == next.path && open->variant == next.variant) {
        open->end_ns = next.end_ns;
    } else {
        output_finish(open);
        *open = next;
    }
    if (open->end_ns - open->start_ns >= LONGEST_OPEN_NS) output_finish(open);
}

bool output_flush(void) {
    static bool told;
    bool written = fflush(lines) == 0 && fflush(rows) == 0;
    if (!written && !told) {
        told = true;
        journal_note("sampling stopped: cannot write the spool: %s", strerror(errno));
        fflush(lines);
    }
    return written && !(spent && *spent > options()->most_bytes);
}
