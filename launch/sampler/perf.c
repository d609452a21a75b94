#include "perf.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "modules.h"

/* A ring is locked memory, of which a user has 516 KiB for each CPU and then `ulimit -l`. It holds
 * twenty samples, which is two calm ticks' worth. */
enum { STACK_BYTES = 12 << 10, RING_BYTES = 256 << 10 };

/* In the order of the kernel's numbers for them. */
#ifdef __aarch64__
#define SAMPLED_REGISTERS (UINT64_C(15) << 29)
struct registers {
    uint64_t frame_pointer, link, stack_pointer, instruction;
};
#define LINK_REGISTER(registers) (registers).link
#else
#define SAMPLED_REGISTERS (UINT64_C(7) << 6)
struct registers {
    uint64_t frame_pointer, stack_pointer, instruction;
};
#define LINK_REGISTER(registers) 0
#endif

union perf_record {
    struct perf_event_header header;
    struct {
        uint64_t header, time, abi;
        struct registers registers;
        /* The copy of the stack is followed by how many of its bytes are filled. */
        uint64_t stack_bytes, stack[STACK_BYTES / 8 + 1];
    } sample;
    struct {
        uint64_t header, thread, start, bytes, offset;
        char path[4096];
    } mapped;
    struct {
        uint64_t header, id, count;
    } lost;
};

/* An event for each thread, not an inherited one for each CPU: those would slow the creation of
 * threads thirtyfold on a large node. */
int ring_open(struct ring *ring, pid_t thread, int64_t period_ns, bool wakes) {
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = period_ns,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = SAMPLED_REGISTERS,
        .sample_stack_user = STACK_BYTES,
        .exclude_kernel = true,
        .exclude_hv = true,
        .mmap = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC_RAW,
        .wakeup_events = wakes,
    };
    int file = syscall(SYS_perf_event_open, &event, thread, -1, -1, 0);
    if (file < 0) return errno;
    void *mapping =
        mmap(NULL, getpagesize() + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapping == MAP_FAILED) return close(file), ENOMEM;
    *ring = (struct ring){file, mapping, wakes};
    return 0;
}

void ring_close(struct ring *ring) {
    if (!ring->header) return;
    munmap(ring->header, getpagesize() + RING_BYTES);
    close(ring->file);
    ring->header = NULL;
}

/* In place, unless it wraps around the ring's end. */
static const union perf_record *record_at(const struct ring *ring, uint64_t position) {
    static union perf_record joined;
    const char *data = (const char *)ring->header + getpagesize();
    size_t offset = position % RING_BYTES, before_end = RING_BYTES - offset;
    size_t size = ((const struct perf_event_header *)(data + offset))->size;
    if (size <= before_end || size > sizeof joined) return (const void *)(data + offset);
    memcpy(&joined, data + offset, before_end);
    memcpy((char *)&joined + before_end, data, size - before_end);
    return &joined;
}

static int32_t frame_of(const union perf_record *record) {
    if (record->sample.abi != PERF_SAMPLE_REGS_ABI_64) return ABSENT;
    struct registers registers = record->sample.registers;
    uint64_t bytes = record->sample.stack_bytes;
    struct unwinding unwinding = {
        .instruction = registers.instruction,
        .stack_pointer = registers.stack_pointer,
        .frame_pointer = registers.frame_pointer,
        .link_register = LINK_REGISTER(registers),
        .top = registers.stack_pointer + (bytes ? record->sample.stack[bytes / 8] : 0),
        .shift = (uintptr_t)record->sample.stack - registers.stack_pointer,
    };
    return modules_define_stack(&unwinding);
}

bool ring_take(struct ring *ring, struct native_sample *sample, uint64_t *lost) {
    struct perf_event_mmap_page *header = ring->header;
    while (header && header->data_tail != __atomic_load_n(&header->data_head, __ATOMIC_ACQUIRE)) {
        const union perf_record *record = record_at(ring, header->data_tail);
        uint32_t type = record->header.type;
        if (type == PERF_RECORD_SAMPLE)
            *sample = (struct native_sample){record->sample.time, frame_of(record)};
        else if (type == PERF_RECORD_MMAP)
            modules_add(record->mapped.start, record->mapped.bytes, record->mapped.offset,
                        record->mapped.path);
        else if (type == PERF_RECORD_LOST) *lost += record->lost.count;
        __atomic_store_n(&header->data_tail, header->data_tail + record->header.size,
                         __ATOMIC_RELEASE);
        if (type == PERF_RECORD_SAMPLE) return true;
    }
    return false;
}
