#include "cupti/gpus.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#include "spool/journal.h"

enum { MOST_GPUS = 64, UUID_BYTES = 16 };

/* One bit for each of CUDA's device numbers. */
static atomic_uint_least64_t used, asked, identified;
static atomic_bool any_described;

static uint64_t bit_of(uint32_t number) { return number < MOST_GPUS ? UINT64_C(1) << number : 0; }

void cupti_gpu_used(uint32_t number) { used |= bit_of(number); }

bool cupti_gpus_undescribed(void) { return used && !identified && !any_described; }

static void write_gpu_line(uint32_t number, const uint8_t *bytes, bool mig, const char *name) {
    char uuid[48], *end = stpcpy(uuid, mig ? "MIG" : "GPU");
    for (int at = 0; at < UUID_BYTES; at++) {
        bool group_begins = at == 0 || at == 4 || at == 6 || at == 8 || at == 10;
        end += sprintf(end, group_begins ? "-%02x" : "%02x", bytes[at]);
    }
    struct line line;
    line_begin(&line, "gpu");
    line_integer(&line, "device", number);
    /* A blank UUID would make all of a host's GPUs one. */
    if (memcmp(bytes, (uint8_t[UUID_BYTES]){0}, UUID_BYTES)) line_text(&line, "uuid", uuid);
    if (name) line_text(&line, "name", name);
    line_commit(&line);
}

/* None of these calls makes a context. */
static void ask_driver(void *driver, uint32_t number) {
    int (*get)(int *, int) = dlsym(driver, "cuDeviceGet");
    int (*get_name)(char *, int, int) = dlsym(driver, "cuDeviceGetName");
    /* Under MIG the second version gives the instance's UUID, and the first its GPU's. */
    int (*get_uuid)(uint8_t *, int) = dlsym(driver, "cuDeviceGetUuid_v2");
    int (*get_whole_uuid)(uint8_t *, int) = dlsym(driver, "cuDeviceGetUuid");
    uint8_t uuid[UUID_BYTES], whole[UUID_BYTES];
    char name[256];
    int device;
    if (!get || !get_name || !get_uuid || !get_whole_uuid || get(&device, number) ||
        get_name(name, sizeof name, device) || get_uuid(uuid, device) ||
        get_whole_uuid(whole, device))
        return;
    identified |= bit_of(number);
    write_gpu_line(number, uuid, memcmp(uuid, whole, UUID_BYTES) != 0, name);
}

void cupti_identify_gpus(void) {
    uint64_t wanted = used;
    wanted &= ~atomic_fetch_or(&asked, wanted);
    void *driver = wanted ? dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) : NULL;
    for (uint32_t number = 0; driver && number < MOST_GPUS; number++)
        if (wanted & bit_of(number)) ask_driver(driver, number);
}

static void write_described(const struct cupti_device *device, uint32_t number) {
    if (!(identified & bit_of(number)))
        write_gpu_line(number, device->mig ? device->mig_uuid : device->uuid, device->mig,
                       device->name);
}

void cupti_describe_gpu(const struct cupti_device *device) {
    /* CUPTI also lists the GPUs that CUDA_VISIBLE_DEVICES hides, and does not say whether `id`
     * counts them. If it does, a rank's only GPU still has its work under 0. A later line for
     * that number takes this one's place. */
    if (!device->visible) return;
    if (!atomic_exchange(&any_described, true) && device->id) write_described(device, 0);
    write_described(device, device->id);
}
