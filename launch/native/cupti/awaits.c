#include "cupti/awaits.h"

#include <string.h>

#include "cupti/load.h"
#include "map.h"

enum { MOST_EVENTS = 1 << 15, MOST_UNPLACED = 512 };

/* A wait names a context and a stream but no device, so only work on a stream gives its track. */
static struct map tracks;
/* The stream on which each event was last recorded. Programs make events without end, so the older
 * generation is forgotten whenever the newer is full. */
static struct map events[2];
/* Records come in no order. A wait that stays here was for a stream that never had work. */
static struct cupti_synchronization unplaced[MOST_UNPLACED];
static size_t unplaced_count;

static uint64_t stream_key(uint32_t context, uint32_t stream) {
    return (uint64_t)context << 32 | stream;
}

void awaits_learn_stream(struct cupti_stream stream, uint32_t track) {
    uint64_t *slot = map_insert(&tracks, stream_key(stream.context, stream.id));
    if (slot) *slot = track;
}

/* An event's id is the same each time that it is recorded, and each thread's records come in their
 * own buffers. So where CUPTI tells the occurrence, only that finds the right stream. */
static uint64_t occurrence_key(uint64_t occurrence) {
    bool given = occurrence && occurrence != UINT32_MAX && occurrence != UINT64_MAX;
    return given ? UINT64_C(1) << 63 | occurrence : 0;
}

static void remember(uint64_t key, const struct cupti_event *event) {
    if (events[0].count == MOST_EVENTS) {
        map_clear(&events[1]);
        events[1] = events[0];
        events[0] = (struct map){0};
    }
    uint64_t *slot = map_insert(&events[0], key);
    if (slot) *slot = stream_key(event->context, event->stream);
}

void awaits_learn_event(const struct cupti_event *event) {
    remember(event->id, event);
    uint64_t key = cupti.version >= CUPTI_12_8 ? occurrence_key(event->occurrence) : 0;
    if (key) remember(key, event);
}

static bool place(const struct cupti_synchronization *wait, await_store *store) {
    uint64_t own = stream_key(wait->context, wait->stream), *stream = &own;
    if (wait->type == WAIT_FOR_EVENT) {
        uint64_t key = occurrence_key(wait->occurrence) ?: wait->event;
        stream = map_find(&events[0], key) ?: map_find(&events[1], key);
    }
    uint64_t *track = stream ? map_find(&tracks, *stream) : NULL;
    if (track) store(wait, *track);
    return track;
}

void awaits_add(const void *record, await_store *store) {
    struct cupti_synchronization copy = {0}, *wait = &copy;
    size_t older_bytes = offsetof(struct cupti_synchronization, occurrence);
    memcpy(wait, record, cupti.version >= CUPTI_12_8 ? sizeof copy : older_bytes);
    /* The other types wait for the whole device, or make a stream wait and return at once. */
    if ((wait->type != WAIT_FOR_EVENT && wait->type != WAIT_FOR_STREAM) || place(wait, store))
        return;
    if (unplaced_count == MOST_UNPLACED) awaits_retry(store);
    if (unplaced_count == MOST_UNPLACED) {
        unplaced_count /= 2;
        memmove(unplaced, unplaced + unplaced_count, unplaced_count * sizeof *unplaced);
    }
    unplaced[unplaced_count++] = *wait;
}

void awaits_retry(await_store *store) {
    size_t left = 0;
    for (size_t at = 0; at < unplaced_count; at++)
        if (!place(&unplaced[at], store)) unplaced[left++] = unplaced[at];
    unplaced_count = left;
}
