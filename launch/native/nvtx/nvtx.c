/* NVTX's ranges and marks. Every library has its own copy of NVTX, and each asks us to fill its
 * tables at its first call, perhaps before CUDA has started. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "map.h"
#include "nvtx/nccl.h"
#include "ranges.h"
#include "spool/spool.h"

/* A longer name is cut short, unless it is narrow and of the default domain. */
typedef char name_buffer[1024];

/* A handle of a domain or of a registered string is our one copy of its text. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map texts;
static const char *nccl_domain;

static void unlock_in_child(void) { lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER; }

static const char *intern(const char *text) {
    if (!text) return NULL;
    pthread_mutex_lock(&lock);
    if (!texts.count) pthread_atfork(NULL, NULL, unlock_in_child);
    uint64_t *slot = map_insert(&texts, hash_bytes(0, text, strlen(text)));
    if (slot && !*slot) *slot = (uintptr_t)strdup(text);
    const char *copy = slot ? (const char *)(uintptr_t)*slot : NULL;
    pthread_mutex_unlock(&lock);
    return copy;
}

/* To UTF-8; wcstombs would follow the program's locale. */
static const char *narrowed(const wchar_t *wide, name_buffer buffer) {
    if (!wide) return NULL;
    char *out = buffer;
    for (; *wide && out + 5 <= buffer + sizeof(name_buffer); wide++) {
        uint32_t point = (uint32_t)*wide <= 0x10ffff ? (uint32_t)*wide : '?';
        int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
        *out++ = (more ? 0xff80 >> more : 0) | point >> 6 * more;
        while (more--) *out++ = 0x80 | (point >> 6 * more & 0x3f);
    }
    *out = 0;
    return buffer;
}

static bool is_nccl(const char *domain) {
    return domain && domain == __atomic_load_n(&nccl_domain, __ATOMIC_RELAXED);
}

static const char *create_domain(const char *name) {
    const char *domain = intern(name);
    if (domain && !strcmp(name, "NCCL")) __atomic_store_n(&nccl_domain, domain, __ATOMIC_RELAXED);
    return domain;
}

static const char *create_domain_wide(const wchar_t *name) {
    name_buffer buffer;
    return create_domain(narrowed(name, buffer));
}

static const char *register_string(const char *domain, const char *text) {
    return (void)domain, intern(text);
}

static const char *register_string_wide(const char *domain, const wchar_t *text) {
    name_buffer buffer;
    return register_string(domain, narrowed(text, buffer));
}

/* A NULL domain is the default one. */
static range_id store(const char *domain, const struct nvtx_event *event, bool is_mark) {
    static const struct nvtx_event empty;
    if (!event || event->size < sizeof *event) event = &empty;
    name_buffer narrow, qualified;
    const char *name = NULL;
    if (event->message_type == MESSAGE_WIDE) name = narrowed(event->message, narrow);
    else if (event->message_type == MESSAGE_NARROW || event->message_type == MESSAGE_REGISTERED)
        name = event->message;
    if (!name || !*name) name = "unnamed range";

    struct record facts = BLANK_RECORD;
    if (is_nccl(domain)) {
        bool structured = event->payload_type == PAYLOAD_IS_STRUCTURED;
        facts = nccl_call(name, event->payloads, structured ? event->payload_count : 0);
    } else if (domain && *domain) {
        snprintf(qualified, sizeof qualified, "%.200s:%.800s", domain, name);
        name = qualified;
    }
    if (!is_mark) return range_begin(name, facts);
    range_mark(name, facts);
    return 0;
}

static void mark_in(const char *domain, const struct nvtx_event *event) {
    store(domain, event, true);
}

static range_id start_in(const char *domain, const struct nvtx_event *event) {
    return store(domain, event, false);
}

static void end_in(const char *domain, range_id range) { (void)domain, range_end(range); }

static int push_in(const char *domain, const struct nvtx_event *event) {
    return range_push(domain, start_in(domain, event));
}

static int pop(void) { return range_pop(NULL); }

#define SAYING(type, text)                                                                         \
    (&(struct nvtx_event){.size = sizeof(struct nvtx_event), .message_type = type, .message = text})

/* The default domain has each function three times: for an event, a text and a wide text. */
#define THREE_FORMS(result, verb)                                                                  \
    static result verb(const struct nvtx_event *event) { return verb##_in(NULL, event); }          \
    static result verb##_narrow(const char *text) { return verb(SAYING(MESSAGE_NARROW, text)); }   \
    static result verb##_wide(const wchar_t *text) { return verb(SAYING(MESSAGE_WIDE, text)); }
THREE_FORMS(void, mark)
THREE_FORMS(range_id, start)
THREE_FORMS(int, push)

static void fill(const struct nvtx_callbacks *callbacks, int module, void *const *ours,
                 size_t count) {
    void ***slots = NULL;
    unsigned slot_count = 0;
    if (!callbacks->get_table(module, &slots, &slot_count) || !slots) return;
    for (size_t at = 0; at < count && at < slot_count; at++)
        if (ours[at] && slots[at]) *slots[at] = ours[at];
}

/* Any result but 1 would make NVTX unload us. */
EXPORT int InitializeInjectionNvtx2(const struct nvtx_callbacks *(*get_exports)(uint32_t)) {
    /* At NVTX's numbers for them. */
    static void *const core[] = {
        [1] = mark,  mark_narrow,  mark_wide,  [4] = start, start_narrow, start_wide, range_end,
        [8] = push,  push_narrow,  push_wide,  pop,
    };
    static void *const domains[] = {
        [1] = mark_in, start_in, end_in, push_in, range_pop,
        [10] = register_string, register_string_wide, create_domain, create_domain_wide,
    };
    const struct nvtx_callbacks *callbacks = get_exports(EXPORT_CALLBACKS);
    if (callbacks && callbacks->size >= sizeof *callbacks) {
        fill(callbacks, MODULE_CORE, core, LENGTH(core));
        fill(callbacks, MODULE_DOMAINS, domains, LENGTH(domains));
    }
    return 1;
}

static uint64_t register_schema(const char *domain, const struct nvtx_schema *schema) {
    static uint64_t next_id = FIRST_DYNAMIC_SCHEMA;
    if (!schema) return 0;
    uint64_t id = schema->present & SCHEMA_HAS_ID ? schema->id : 0;
    if (!id) id = __atomic_fetch_add(&next_id, 1, __ATOMIC_RELAXED);
    if (is_nccl(domain)) nccl_learn_schema(id, schema);
    return id;
}

/* An event that is nothing but payloads has no message, and is known by its domain. */

static void mark_payloads(const char *domain) { mark_in(domain, NULL); }
static int push_payloads(const char *domain) { return push_in(domain, NULL); }
static range_id start_payloads(const char *domain) { return start_in(domain, NULL); }
static uint8_t domain_is_enabled(void) { return true; }

static int pop_payloads(const char *domain, const struct nvtx_payload *payloads, size_t count) {
    struct record *call = is_nccl(domain) ? range_innermost(domain) : NULL;
    if (call) nccl_describe_result(call, payloads, count);
    return range_pop(domain);
}

EXPORT int InitializeInjectionNvtxExtension(const struct nvtx_extension *extension) {
    static void *const ours[] = {
        [0] = register_schema, [2] = mark_payloads, push_payloads, pop_payloads, start_payloads,
        end_in, domain_is_enabled,
    };
    if (extension && extension->module == EXTENSION_PAYLOADS && extension->segment_count)
        for (size_t at = 0; at < LENGTH(ours) && at < extension->segments->count; at++)
            if (ours[at]) extension->segments->slots[at] = ours[at];
    return 1;
}
