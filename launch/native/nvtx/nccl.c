#include "nvtx/nccl.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "map.h"
#include "spool/spool.h"

enum fact { COMMUNICATOR, BYTES, PEER, OWN_RANK, FACT_COUNT };

/* Fields are found by NCCL's labels, as their order and some labels change between releases. */
static const struct {
    const char *label;
    enum fact fact;
} labels[] = {
    {"NCCL communicator ID", COMMUNICATOR}, {"Message size [bytes]", BYTES}, {"Peer rank", PEER},
    {"Root", PEER}, {"Rank", OWN_RANK}, {"Bytes", BYTES},
};

/* The first that a function's name begins with, after "nccl". */
static const struct {
    const char *start;
    enum operation operation;
} operations[] = {
    {"All", OPERATION_ALL_TO_ALL},       {"ReduceScatter", OPERATION_ALL_TO_ALL},
    {"Reduce", OPERATION_ALL_TO_ONE},    {"Gather", OPERATION_ALL_TO_ONE},
    {"Broadcast", OPERATION_ONE_TO_ALL}, {"Bcast", OPERATION_ONE_TO_ALL},
    {"Scatter", OPERATION_ONE_TO_ALL},   {"Send", OPERATION_SEND},
    {"Recv", OPERATION_RECEIVE},
};

/* Each fact's offset in a payload plus one, or 0. It fits a map's value. */
union offsets {
    uint16_t of[FACT_COUNT];
    uint64_t packed;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map schemas, communicators;

/* A forked child's journal defines none of its parent's communicators. */
static void start_afresh(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    communicators = (struct map){0};
}

void nccl_learn_schema(uint64_t id, const struct nvtx_schema *schema) {
    if (!(schema->present & SCHEMA_HAS_FIELDS) || !schema->fields) return;
    union offsets offsets = {0};
    for (size_t at = 0; at < schema->field_count; at++) {
        const struct nvtx_field *field = &schema->fields[at];
        /* After the first field, 0 leaves the offset to be worked out, which NCCL never does. */
        if (!field->name || (at && !field->offset) || field->offset >= UINT16_MAX) continue;
        for (size_t known = 0; known < LENGTH(labels); known++)
            if (!strcmp(field->name, labels[known].label))
                offsets.of[labels[known].fact] = field->offset + 1;
    }
    pthread_mutex_lock(&lock);
    if (!schemas.count) pthread_atfork(NULL, NULL, start_afresh);
    uint64_t *slot = map_insert(&schemas, id);
    if (slot) *slot = offsets.packed;
    pthread_mutex_unlock(&lock);
}

static bool read_fact(const struct nvtx_payload *payload, size_t offset, void *into, size_t size) {
    if (!offset-- || !payload->bytes || offset + size > payload->size) return false;
    memcpy(into, payload->bytes + offset, size);
    return true;
}

static int32_t communicator_number(uint64_t hash) {
    uint64_t *number = map_insert(&communicators, hash);
    if (number && !*number) {
        char id[32];
        snprintf(id, sizeof id, "nccl:%016" PRIx64, hash);
        *number = journal_communicator(id, NULL, 0) + 1;
    }
    return number ? (int32_t)*number - 1 : ABSENT;
}

static void describe(struct record *call, const struct nvtx_payload *payload, enum fact peer) {
    pthread_mutex_lock(&lock);
    uint64_t *known = map_find(&schemas, payload->schema), hash;
    union offsets offsets = {.packed = known ? *known : 0};
    read_fact(payload, offsets.of[BYTES], &call->bytes, sizeof call->bytes);
    read_fact(payload, offsets.of[peer], &call->peer, sizeof call->peer);
    /* NCCL gives 0 for a null communicator. */
    if (read_fact(payload, offsets.of[COMMUNICATOR], &hash, sizeof hash) && hash)
        call->detail = communicator_number(hash);
    pthread_mutex_unlock(&lock);
}

struct record nccl_call(const char *name, const struct nvtx_payload *payloads, size_t count) {
    struct record call = BLANK_RECORD;
    call.flags = FLAG_NCCL;
    for (size_t at = 0; at < LENGTH(operations) && !call.variant; at++) {
        const char *start = operations[at].start;
        if (!strncmp(name, "nccl", 4) && !strncmp(name + 4, start, strlen(start)))
            call.variant = operations[at].operation;
    }
    if (count && payloads) describe(&call, payloads, PEER);
    return call;
}

void nccl_describe_result(struct record *call, const struct nvtx_payload *payloads, size_t count) {
    if (count && payloads) describe(call, payloads, OWN_RANK);
}
