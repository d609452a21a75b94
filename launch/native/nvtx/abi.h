/* What the recorder relies on in NVTX 3, so that it builds without NVIDIA's headers.
 * tests/launch/nvtx/test_nvtx.py runs programs that were compiled against the real ones. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { EXPORT_CALLBACKS = 1, MODULE_CORE = 1, MODULE_DOMAINS = 5, EXTENSION_PAYLOADS = 2 };
enum { MESSAGE_NARROW = 1, MESSAGE_WIDE = 2, MESSAGE_REGISTERED = 3 };
#define PAYLOAD_IS_STRUCTURED UINT32_C(0xDFBD0009)
#define FIRST_DYNAMIC_SCHEMA (UINT64_C(1) << 32)

struct nvtx_callbacks {
    size_t size;
    /* `slots` points to the addresses of a library's function pointers. */
    int (*get_table)(int module, void ****slots, unsigned *count);
};

struct nvtx_payload {
    uint64_t schema;
    size_t size;
    const char *bytes;
};

struct nvtx_event {
    uint16_t version, size;
    char unread_4[12];
    uint32_t payload_type;
    int32_t payload_count;
    const struct nvtx_payload *payloads;
    int32_t message_type;
    const void *message;
};

struct nvtx_field {
    uint64_t flags, type;
    const char *name, *description;
    uint64_t length, offset;
    const void *unread_48[2];
};

enum { SCHEMA_HAS_FIELDS = 1 << 4, SCHEMA_HAS_ID = 1 << 8 };

struct nvtx_schema {
    uint64_t present;
    char unread_8[24];
    const struct nvtx_field *fields;
    size_t field_count;
    char unread_48[16];
    uint64_t id;
};

struct nvtx_extension {
    uint16_t version, size, module, compatibility;
    size_t segment_count;
    struct {
        size_t id, count;
        void **slots;
    } *segments;
};
