#include "stacks/paths.h"

#include <string.h>
#include <sys/stat.h>

#include "map.h"
#include "spool/journal.h"

/* A recursive program has paths without end. These bound the maps at about 30 MB. */
enum { MANY_FRAMES = 1 << 16, MOST_FRAMES = 1 << 17, MOST_PATHS = 1 << 17 };
enum { LONGEST_BUILD_ID = 64 };

static struct map texts, frames, paths;
static bool told_of_many;

void paths_forget(void) {
    texts = frames = paths = (struct map){0};
    told_of_many = false;
}

bool paths_are_many(void) { return frames.count >= MANY_FRAMES || paths.count >= MANY_FRAMES; }

/* Numbers keys in order of first use. */
static int32_t number_of(struct map *map, uint64_t key, size_t most, bool *is_new) {
    size_t known = map->count;
    uint64_t *number = known < most ? map_insert(map, key) : map_find(map, key);
    if ((*is_new = map->count > known)) *number = known;
    return number ? (int32_t)*number : ABSENT;
}

static int32_t stamped_text(const char *text, const char *stamp) {
    bool is_new;
    uint64_t key = hash_bytes(hash_bytes(0, stamp, strlen(stamp)), text, strlen(text));
    int32_t number = number_of(&texts, key, MOST_FRAMES, &is_new);
    if (is_new) {
        struct line line;
        line_begin(&line, "text");
        line_text(&line, "text", text);
        if (*stamp) line_text(&line, "stamp", stamp);
        line_commit(&line);
    }
    return number;
}

int32_t paths_text(const char *text) { return stamped_text(text, ""); }

static const ElfW(Nhdr) *build_id_note(const char *at, size_t bytes) {
    while (bytes >= sizeof(ElfW(Nhdr))) {
        const ElfW(Nhdr) *note = (const void *)at;
        size_t size =
            sizeof *note + (note->n_namesz + 3ul) / 4 * 4 + (note->n_descsz + 3ul) / 4 * 4;
        if (size > bytes) break;
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && !memcmp(note + 1, "GNU", 4))
            return note->n_descsz <= LONGEST_BUILD_ID ? note : NULL;
        at += size, bytes -= size;
    }
    return NULL;
}

bool has_build_id(const void *notes, size_t bytes) { return build_id_note(notes, bytes); }

int32_t paths_module(const char *path, const void *notes, size_t bytes) {
    char stamp[2 * LONGEST_BUILD_ID + 1] = "unknown";
    const ElfW(Nhdr) *note = notes ? build_id_note(notes, bytes) : NULL;
    struct stat status;
    if (note) {
        const uint8_t *id = (const uint8_t *)(note + 1) + note->n_namesz;
        for (size_t at = 0; at < note->n_descsz; at++) sprintf(stamp + 2 * at, "%02x", id[at]);
    } else if (stat(path, &status) == 0) {
        sprintf(stamp, "%lld@%lld", (long long)status.st_size, (long long)status.st_mtime);
    }
    return stamped_text(path, stamp);
}

static void define(const char *type, const void *rows, size_t bytes) {
    struct line line;
    line_begin(&line, type);
    line_integers(&line, "values", rows, bytes / sizeof(int));
    line_commit(&line);
}

int32_t paths_frames(struct frame *stack, size_t count) {
    if (count && paths_are_many() && !told_of_many) {
        told_of_many = true;
        journal_note("the program has over %d call paths, so later ones lack their callers",
                     MANY_FRAMES / 1000 * 1000);
    }
    if (count && paths_are_many()) count = 1;
    /* Outermost first, so that a caller is defined before the frames that refer to it. */
    for (size_t at = 0; at < count / 2; at++) {
        struct frame inner = stack[at];
        stack[at] = stack[count - 1 - at];
        stack[count - 1 - at] = inner;
    }
    int32_t number = ABSENT;
    size_t defined = 0;
    for (size_t at = 0; at < count && (!at || number != ABSENT); at++) {
        bool is_new;
        stack[at].caller = number;
        number = number_of(&frames, hash_bytes(0, &stack[at], sizeof *stack), MOST_FRAMES, &is_new);
        if (is_new) stack[defined++] = stack[at];
    }
    if (defined) define("frames", stack, defined * sizeof *stack);
    return number;
}

int32_t paths_path(int32_t native_frame, int32_t python_frame, bool sampled) {
    if (native_frame == ABSENT && python_frame == ABSENT) return ABSENT;
    bool is_new;
    struct path path = {.native = native_frame, .python = python_frame, .sampled = sampled};
    int32_t number = number_of(&paths, hash_bytes(0, &path, sizeof path), MOST_PATHS, &is_new);
    if (is_new) define("paths", &path, sizeof path);
    return number;
}
