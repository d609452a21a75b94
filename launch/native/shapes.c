#include "shapes.h"

#include <pthread.h>

#include "map.h"
#include "spool/journal.h"

enum { MOST_REMEMBERED_SHAPES = 1 << 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Numbers plus one, so that 0 means not yet known. */
static struct map numbers;
static int32_t count;

static void start_afresh(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    numbers = (struct map){0};
    count = 0;
}

static void follow_forks(void) { pthread_atfork(NULL, NULL, start_afresh); }

static void define(const struct shape *shape) {
    struct line line;
    line_begin(&line, "shape");
    if (*shape->grid != ABSENT) line_integers(&line, "grid", shape->grid, 3);
    if (*shape->block != ABSENT) line_integers(&line, "block", shape->block, 3);
    if (shape->registers != ABSENT) {
        line_integer(&line, "registers", shape->registers);
        line_integer(&line, "static_shared_bytes", shape->static_shared_bytes);
        line_integer(&line, "dynamic_shared_bytes", shape->dynamic_shared_bytes);
    }
    line_commit(&line);
}

int32_t shape_number(const struct shape *shape) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (journal_gave_up) return ABSENT;
    pthread_once(&once, follow_forks);
    pthread_mutex_lock(&lock);
    /* Grids that follow the data never stop being new. Forgetting them keeps memory flat, at the
     * price of a repeated line. */
    if (numbers.count == MOST_REMEMBERED_SHAPES) map_clear(&numbers);
    uint64_t *known = map_insert(&numbers, hash_bytes(0, shape, sizeof *shape));
    if (known && !*known) {
        *known = ++count;
        define(shape);
    }
    int32_t number = known ? (int32_t)*known - 1 : ABSENT;
    pthread_mutex_unlock(&lock);
    return number;
}
