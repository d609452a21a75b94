#include "stacks/unwind.h"

#include <string.h>

/* DWARF's numbers for the registers. */
#ifdef __aarch64__
enum { STACK_POINTER = 31, FRAME_POINTER = 29 };
#else
enum { STACK_POINTER = 7, FRAME_POINTER = 6 };
#endif

/* Of DWARF's DW_EH_PE_, DW_CFA_ and DW_OP_ constants. */
enum { UDATA4 = 0x03, PCREL_SDATA4 = 0x1b, DATAREL_SDATA4 = 0x3b };
enum {
    NOP, ADVANCE_1 = 2, ADVANCE_2, ADVANCE_4, OFFSET_EXTENDED, RESTORE_EXTENDED, UNDEFINED,
    SAME_VALUE, IN_REGISTER, REMEMBER_STATE, RESTORE_STATE, DEF_CFA, DEF_CFA_REGISTER,
    DEF_CFA_OFFSET, DEF_CFA_EXPRESSION, EXPRESSION, OFFSET_EXTENDED_SF, NEGATE_RA_STATE = 0x2d,
    ARGS_SIZE, ADVANCE = 0x40, OFFSET = 0x80, RESTORE = 0xc0,
};
enum { OP_DEREF = 0x06, OP_BREG0 = 0x70 };

/* Stands for an offset where a register's value cannot be found. */
enum { LOST = INT16_MIN };
enum { MOST_REMEMBERED_STATES = 8 };

static uint64_t read_fixed(const uint8_t **at, size_t bytes) {
    uint64_t value = 0;
    memcpy(&value, *at, bytes);
    *at += bytes;
    return value;
}

static uint64_t read_leb128(const uint8_t **at, bool is_signed) {
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte;
    do {
        byte = *(*at)++;
        value |= (uint64_t)(byte & 127) << shift;
        shift += 7;
    } while (byte & 128 && shift < 64);
    return is_signed && byte & 64 && shift < 64 ? value | UINT64_MAX << shift : value;
}

static uint64_t read_unsigned(const uint8_t **at) { return read_leb128(at, false); }
static int64_t read_signed(const uint8_t **at) { return read_leb128(at, true); }

/* What the entries of many functions have in common: DWARF's CIE. */
struct common_entry {
    uint64_t code_unit, return_register;
    int64_t data_unit;
    const uint8_t *program, *end;
};

static bool read_common_entry(const uint8_t *at, struct common_entry *entry) {
    uint32_t length = read_fixed(&at, 4);
    entry->end = at + length;
    const char *augmentation = (const char *)at + 5; /* After the id and the version. */
    at = (const uint8_t *)augmentation + strlen(augmentation) + 1;
    entry->code_unit = read_unsigned(&at);
    entry->data_unit = read_signed(&at);
    entry->return_register = read_unsigned(&at);
    if (*augmentation != 'z') return false;
    size_t data_bytes = read_unsigned(&at);
    entry->program = at + data_bytes;
    /* Compilers put the encoding of addresses last, and use only this one. */
    return strchr(augmentation, 'R') && entry->program[-1] == PCREL_SDATA4;
}

struct state {
    uint64_t base_register;
    int64_t offset, return_at, frame_pointer_at;
    bool is_stored;
};

static void set_saved(struct state *state, const struct common_entry *entry, uint64_t number,
                      int64_t at) {
    if (number == entry->return_register) state->return_at = at;
    if (number == FRAME_POINTER) state->frame_pointer_at = at;
}

static void restore(struct state *state, const struct state *initial,
                    const struct common_entry *entry, uint64_t number) {
    set_saved(state, entry, number,
              number == FRAME_POINTER ? initial->frame_pointer_at : initial->return_at);
}

/* Only the expression that GCC writes for a realigned stack is understood. */
static void define_by_expression(struct state *state, const uint8_t *at, const uint8_t *end) {
    state->base_register = UINT64_MAX;
    if (*at++ != OP_BREG0 + FRAME_POINTER) return;
    state->offset = read_signed(&at);
    state->is_stored = at + 1 == end && *at == OP_DEREF;
}

/* Runs call frame instructions until they pass `target`, in bytes from the function's start. */
static bool run(const uint8_t *at, const uint8_t *end, const struct common_entry *entry,
                uint64_t target, struct state *state) {
    struct state initial = *state, remembered[MOST_REMEMBERED_STATES];
    size_t depth = 0;
    for (uint64_t position = 0, number, bytes; at < end && position <= target;) {
        uint8_t code = *at++, operand = code & 63;
        switch (code & 0xc0 ?: code) {
        case NOP:
        case NEGATE_RA_STATE: break;
        case ARGS_SIZE: read_unsigned(&at); break;
        case ADVANCE: position += operand * entry->code_unit; break;
        case ADVANCE_1:
        case ADVANCE_2:
        case ADVANCE_4:
            position += read_fixed(&at, 1 << (code - ADVANCE_1)) * entry->code_unit;
            break;
        case OFFSET:
        case OFFSET_EXTENDED:
        case OFFSET_EXTENDED_SF:
            number = code & OFFSET ? operand : read_unsigned(&at);
            set_saved(state, entry, number,
                      read_leb128(&at, code == OFFSET_EXTENDED_SF) * entry->data_unit);
            break;
        case RESTORE: restore(state, &initial, entry, operand); break;
        case RESTORE_EXTENDED: restore(state, &initial, entry, read_unsigned(&at)); break;
        case SAME_VALUE: set_saved(state, entry, read_unsigned(&at), 0); break;
        case UNDEFINED:
        case IN_REGISTER:
        case EXPRESSION:
            set_saved(state, entry, read_unsigned(&at), LOST);
            bytes = code == UNDEFINED ? 0 : read_unsigned(&at);
            if (code == EXPRESSION) at += bytes;
            break;
        case REMEMBER_STATE:
            if (depth == MOST_REMEMBERED_STATES) return false;
            remembered[depth++] = *state;
            break;
        case RESTORE_STATE:
            if (!depth) return false;
            *state = remembered[--depth];
            break;
        case DEF_CFA:
        case DEF_CFA_REGISTER:
            state->base_register = read_unsigned(&at);
            state->is_stored = false;
            if (code == DEF_CFA) state->offset = read_unsigned(&at);
            break;
        case DEF_CFA_OFFSET: state->offset = read_unsigned(&at); break;
        case DEF_CFA_EXPRESSION:
            bytes = read_unsigned(&at);
            define_by_expression(state, at, at + bytes);
            at += bytes;
            break;
        default: return false;
        }
    }
    return true;
}

static int16_t narrowed(int64_t offset) { return offset == (int16_t)offset ? offset : LOST; }

static union unwind_rule rule_of(const struct state *state) {
    union unwind_rule rule = {.offset = state->offset,
                              .return_at = narrowed(state->return_at),
                              .frame_pointer_at = narrowed(state->frame_pointer_at)};
    if (rule.offset != state->offset || rule.return_at == LOST) return rule;
    rule.base = state->is_stored                        ? BASE_STORED
                : state->base_register == STACK_POINTER ? BASE_STACK_POINTER
                : state->base_register == FRAME_POINTER ? BASE_FRAME_POINTER
                                                        : BASE_UNKNOWN;
    return rule;
}

union unwind_rule unwind_rule_at(const uint8_t *header, int64_t distance) {
    static const uint8_t usual[] = {1, PCREL_SDATA4, UDATA4, DATAREL_SDATA4};
    const union unwind_rule unknown = {.word = 0};
    if (!header || memcmp(header, usual, sizeof usual)) return unknown;
    const struct {
        int32_t start, entry;
    } *functions = (const void *)(header + 12);
    size_t low = 0, high = *(const uint32_t *)(header + 8);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (functions[middle].start <= distance) low = middle + 1;
        else high = middle;
    }
    if (!low) return unknown;

    const uint8_t *at = header + functions[low - 1].entry;
    uint32_t length = read_fixed(&at, 4);
    const uint8_t *end = at + length, *common = at;
    common -= read_fixed(&at, 4);
    struct common_entry entry;
    if (length == UINT32_MAX || !read_common_entry(common, &entry)) return unknown;
    at += 4; /* The function's start, which the table has told. */
    uint64_t target = distance - functions[low - 1].start;
    if (target >= read_fixed(&at, 4)) return unknown;
    size_t augmentation_bytes = read_unsigned(&at);
    struct state state = {0};
    bool understood = run(entry.program, entry.end, &entry, UINT64_MAX, &state) &&
                      run(at + augmentation_bytes, end, &entry, target, &state);
    return understood ? rule_of(&state) : unknown;
}

static void depend_on(struct unwinding *unwinding, uintptr_t address) {
    struct stack_words *read = unwinding->read;
    if (read && address) read->addresses[read->count++] = address;
}

/* AddressSanitizer would object to a word that lies in another function's frame. */
__attribute__((no_sanitize_address)) static bool load(const struct unwinding *unwinding,
                                                      uintptr_t address, uintptr_t *value) {
    bool on_stack = address >= unwinding->stack_pointer && address < unwinding->top &&
                    unwinding->top - address >= sizeof *value && address % sizeof *value == 0;
    if (on_stack) *value = *(const uintptr_t *)(address + unwinding->shift);
    return on_stack;
}

bool unwind_step(struct unwinding *unwinding, union unwind_rule rule) {
    if (rule.base == BASE_UNKNOWN) return false;
    uintptr_t frame = unwinding->stack_pointer + rule.offset;
    if (rule.base != BASE_STACK_POINTER) {
        frame = unwinding->frame_pointer + rule.offset;
        depend_on(unwinding, unwinding->frame_pointer_from);
    }
    uintptr_t stored_at = frame, return_address = unwinding->link_register;
    if (rule.base == BASE_STORED) {
        if (!load(unwinding, stored_at, &frame)) return false;
        depend_on(unwinding, stored_at);
    }
    if (frame < unwinding->stack_pointer || frame > unwinding->top) return false;
    if (rule.return_at) {
        if (!load(unwinding, frame + rule.return_at, &return_address)) return false;
        depend_on(unwinding, frame + rule.return_at);
    }

    uintptr_t saved_at = frame + rule.frame_pointer_at;
    if (rule.base == BASE_STORED) saved_at = unwinding->frame_pointer;
    if (rule.base != BASE_STORED && rule.frame_pointer_at == LOST) {
        unwinding->frame_pointer = unwinding->frame_pointer_from = 0;
    } else if (rule.frame_pointer_at && load(unwinding, saved_at, &unwinding->frame_pointer)) {
        /* The load fails in an epilogue, which has already restored the register. */
        unwinding->frame_pointer_from = saved_at;
    }
    unwinding->stack_pointer = frame;
    unwinding->link_register = 0;
    unwinding->instruction = call_before(return_address);
    return return_address != 0;
}
