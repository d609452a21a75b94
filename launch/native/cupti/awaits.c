#include "cupti/awaits.h"

#include <string.h>

#include "cupti/load.h"
#include "layout.h"
#include "map.h"

enum { MOST_FACTS = 1 << 17, MOST_UNPLACED = 512 };

/* A wait names a context and a stream but no device, so only work on a stream gives its track. */
static struct map tracks;

/* What is known of the latest recording of each event. Programs make events without end, so the
 * older generation is forgotten whenever the newer is full. */
enum fact { STREAM_OF_EVENT, CALL_OF_EVENT, START_OF_CALL };
static struct map facts[2];

/* Records come in no order. A wait that stays here was for a stream that never had work. */
static struct unplaced {
    struct await await;
    /* 0 until it is known. It is then kept, since the event may be recorded again. */
    uint64_t awaited_stream;
} unplaced[MOST_UNPLACED];
static size_t unplaced_count;

static uint64_t stream_key(uint32_t context, uint32_t stream) {
    return (uint64_t)context << 32 | stream;
}

void awaits_learn_stream(struct cupti_stream stream, uint32_t track) {
    uint64_t *slot = map_insert(&tracks, stream_key(stream.context, stream.id));
    if (slot) *slot = track;
}

static void remember(enum fact fact, uint64_t key, uint64_t value) {
    if (facts[0].count == MOST_FACTS) {
        map_clear(&facts[1]);
        facts[1] = facts[0];
        facts[0] = (struct map){0};
    }
    uint64_t *slot = map_insert(&facts[0], hash_word(fact, key));
    if (slot) *slot = value;
}

/* 0 if it is not known. */
static uint64_t recall(enum fact fact, uint64_t key) {
    key = hash_word(fact, key);
    uint64_t *value = map_find(&facts[0], key) ?: map_find(&facts[1], key);
    return value ? *value : 0;
}

/* An event's id is the same each time that it is recorded, and each thread's records come in their
 * own buffers. So where CUPTI tells the occurrence, only that finds the right stream. */
static uint64_t occurrence_key(uint64_t occurrence) {
    bool given = occurrence && occurrence != UINT32_MAX && occurrence != UINT64_MAX;
    return given ? UINT64_C(1) << 63 | occurrence : 0;
}

static void remember_event(uint64_t key, const struct cupti_event *event) {
    remember(STREAM_OF_EVENT, key, stream_key(event->context, event->stream));
    remember(CALL_OF_EVENT, key, event->correlation);
}

void awaits_learn_event(const struct cupti_event *event) {
    remember_event(event->id, event);
    uint64_t key = cupti.version >= CUPTI_12_8 ? occurrence_key(event->occurrence) : 0;
    if (key) remember_event(key, event);
}

void awaits_learn_recording_call(const struct cupti_call *call) {
    remember(START_OF_CALL, call->correlation, call->span.start);
}

static void find_awaited(struct unplaced *it) {
    const struct cupti_synchronization *wait = &it->await.wait;
    uint64_t event = occurrence_key(wait->occurrence) ?: wait->event;
    if (wait->type == WAIT_FOR_STREAM) it->awaited_stream = stream_key(wait->context, wait->stream);
    else if ((it->awaited_stream = recall(STREAM_OF_EVENT, event))) {
        uint64_t recorded = recall(START_OF_CALL, recall(CALL_OF_EVENT, event));
        if (recorded && recorded <= wait->span.start)
            it->await.before_ns = wait->span.start - recorded;
    }
}

static bool place(struct unplaced *it, await_store *store) {
    const struct cupti_synchronization *wait = &it->await.wait;
    if (!it->awaited_stream) find_awaited(it);
    uint64_t *awaited = map_find(&tracks, it->awaited_stream), *waiting = awaited;
    if (wait->type == STREAM_WAITS_FOR_EVENT)
        waiting = map_find(&tracks, stream_key(wait->context, wait->stream));
    if (!awaited || !waiting) return false;
    it->await.awaited_track = *awaited;
    it->await.waiting_track = *waiting;
    /* A stream always waits for itself. */
    if (wait->type != STREAM_WAITS_FOR_EVENT || waiting != awaited) store(&it->await);
    return true;
}

void awaits_add(const void *record, await_store *store) {
    struct unplaced it = {.await.before_ns = ABSENT};
    struct cupti_synchronization *wait = &it.await.wait;
    size_t older_bytes = offsetof(struct cupti_synchronization, occurrence);
    memcpy(wait, record, cupti.version >= CUPTI_12_8 ? sizeof *wait : older_bytes);
    /* The other type waits for the whole device. */
    if (wait->type < WAIT_FOR_EVENT || wait->type > WAIT_FOR_STREAM || place(&it, store)) return;
    if (unplaced_count == MOST_UNPLACED) awaits_retry(store);
    if (unplaced_count == MOST_UNPLACED) {
        unplaced_count /= 2;
        memmove(unplaced, unplaced + unplaced_count, unplaced_count * sizeof *unplaced);
    }
    unplaced[unplaced_count++] = it;
}

void awaits_retry(await_store *store) {
    size_t left = 0;
    for (size_t at = 0; at < unplaced_count; at++)
        if (!place(&unplaced[at], store)) unplaced[left++] = unplaced[at];
    unplaced_count = left;
}
