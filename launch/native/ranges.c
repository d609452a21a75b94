#include "ranges.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "map.h"
#include "options.h"
#include "spool/spool.h"

enum { CACHED_NAMES = 64 };

/* Not the spool of the thread's MPI calls: MPI opens ranges inside them, and a new segment would
 * unmap the call's record. */
struct annotator {
    struct spool spool;
    uint32_t track;
    struct {
        uint64_t hash;
        uint32_t number;
    } names[CACHED_NAMES];
    struct pushed {
        const void *domain;
        range_id range;
    } *stack;
    size_t depth, capacity;
};

static __thread struct annotator *this_annotator;
static pthread_key_t thread_exit;

static void finish_thread(void *finished) {
    struct annotator *annotator = finished;
    this_annotator = NULL;
    if (!annotator) return;
    spool_retire(&annotator->spool);
    free(annotator->stack);
    free(annotator);
}

/* A forked child has its own spool and names, and its parent ends the ranges that are open. */
static void start_afresh(void) {
    if (this_annotator) spool_close(&this_annotator->spool);
    finish_thread(this_annotator);
    pthread_setspecific(thread_exit, NULL);
}

static void start_process(void) {
    pthread_key_create(&thread_exit, finish_thread);
    pthread_atfork(NULL, NULL, start_afresh);
}

static struct annotator *annotator(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (__builtin_expect(this_annotator != NULL, 1)) return this_annotator;
    int programs_errno = errno;
    pthread_once(&once, start_process);
    if ((this_annotator = calloc(1, sizeof *this_annotator))) {
        pthread_setspecific(thread_exit, this_annotator);
        spool_adopt_retired(&this_annotator->spool);
        this_annotator->track = journal_thread_track(syscall(SYS_gettid));
    } else journal_give_up("allocate memory for the spool", ENOMEM);
    errno = programs_errno;
    return this_annotator;
}

static struct record *reserve(const char *name, const struct record *facts) {
    struct annotator *self = annotator();
    if (!self) return NULL;
    uint64_t hash = hash_bytes(0, name, strlen(name));
    __auto_type cached = &self->names[hash % CACHED_NAMES];
    if (cached->hash != hash) cached->hash = hash, cached->number = journal_name(name);
    struct record *record = spool_reserve(&self->spool);
    if (!record) return NULL;
    *record = *facts;
    record->name = cached->number;
    record->track = self->track;
    record->start = clock_ticks();
    return record;
}

/* Stored at once, so that a rank that hangs or is killed shows the ranges that it was in. */
range_id range_begin(const char *name, struct record facts) {
    struct record *record = reserve(name, &facts);
    if (!record) return 0;
    struct spool *spool = &this_annotator->spool;
    range_id range = spool_place_of(spool, record);
    spool_publish(record, KIND_RANGE);
    spool_keep_paired(spool, record->start);
    return range;
}

void range_end(range_id range) {
    int64_t end = range ? clock_ticks() : 0;
    struct annotator *self = range ? annotator() : NULL;
    if (!self) return;
    spool_set_end(&self->spool, range, end);
    spool_keep_paired(&self->spool, end);
}

static void store_instant(const char *name, const struct record *facts, enum kind kind) {
    struct record *record = reserve(name, facts);
    if (!record) return;
    record->end = record->start;
    spool_publish(record, kind);
    spool_keep_paired(&this_annotator->spool, record->start);
}

void range_mark(const char *name, struct record facts) { store_instant(name, &facts, KIND_RANGE); }

/* NVTX counts levels in each domain. */
static int level_of(const struct annotator *self, size_t depth) {
    int level = 0;
    for (size_t at = 0; at < depth; at++)
        level += self->stack[at].domain == self->stack[depth].domain;
    return level;
}

int range_push(const void *domain, range_id range) {
    struct annotator *self = annotator();
    if (!self) return -1;
    if (self->depth == self->capacity) {
        struct pushed *grown = realloc(self->stack, (2 * self->capacity + 16) * sizeof *grown);
        if (!grown) {
            journal_give_up("allocate memory for the spool", ENOMEM);
            return -1;
        }
        self->stack = grown;
        self->capacity = 2 * self->capacity + 16;
    }
    self->stack[self->depth] = (struct pushed){domain, range};
    return level_of(self, self->depth++);
}

static int depth_of_innermost(const struct annotator *self, const void *domain) {
    int depth = self ? (int)self->depth - 1 : -1;
    while (depth >= 0 && self->stack[depth].domain != domain) depth--;
    return depth;
}

int range_pop(const void *domain) {
    struct annotator *self = this_annotator;
    int depth = depth_of_innermost(self, domain);
    if (depth < 0) return -1;
    range_end(self->stack[depth].range);
    int level = level_of(self, depth);
    self->depth--;
    memmove(self->stack + depth, self->stack + depth + 1,
            (self->depth - depth) * sizeof *self->stack);
    return level;
}

struct record *range_innermost(const void *domain) {
    struct annotator *self = this_annotator;
    int depth = depth_of_innermost(self, domain);
    return depth < 0 ? NULL : spool_record_at(&self->spool, self->stack[depth].range);
}

/* For Python, through ctypes. */

EXPORT range_id mpitrace_range_begin(const char *name, bool stage, int64_t flops) {
    if (!options()->ranges) return 0;
    struct record facts = BLANK_RECORD;
    facts.flags = (stage ? FLAG_STAGE : 0) | (flops != ABSENT ? FLAG_FLOPS : 0);
    facts.bytes = flops;
    return range_begin(name, facts);
}

EXPORT void mpitrace_range_end(range_id range) { range_end(range); }

EXPORT void mpitrace_sample(const char *name, int64_t value) {
    struct record facts = BLANK_RECORD;
    facts.bytes = value;
    store_instant(name, &facts, KIND_SAMPLE);
}
