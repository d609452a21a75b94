#include "cupti/gpus.h"

#include <stdatomic.h>
#include <string.h>

#include "spool/journal.h"

static atomic_bool gpu_used, gpu_described;

void cupti_gpu_used(void) { gpu_used = true; }

bool cupti_gpus_undescribed(void) { return gpu_used && !gpu_described; }

static void write_gpu_line(const struct cupti_device *device, uint32_t number) {
    const uint8_t *bytes = device->mig ? device->mig_uuid : device->uuid;
    char uuid[48], *end = stpcpy(uuid, device->mig ? "MIG" : "GPU");
    for (int at = 0; at < 16; at++) {
        bool group_begins = at == 0 || at == 4 || at == 6 || at == 8 || at == 10;
        end += sprintf(end, group_begins ? "-%02x" : "%02x", bytes[at]);
    }
    struct line line;
    line_begin(&line, "gpu");
    line_integer(&line, "device", number);
    /* A blank UUID would make all of a host's GPUs one. */
    if (memcmp(bytes, (uint8_t[16]){0}, 16)) line_text(&line, "uuid", uuid);
    if (device->name) line_text(&line, "name", device->name);
    line_commit(&line);
}

void cupti_describe_gpu(const struct cupti_device *device) {
    /* CUPTI also lists the GPUs that CUDA_VISIBLE_DEVICES hides, and does not say whether `id`
     * counts them. If it does, a rank's only GPU still has its work under 0. A later line for
     * that number takes this one's place. */
    if (!device->visible) return;
    if (!atomic_exchange(&gpu_described, true) && device->id) write_gpu_line(device, 0);
    write_gpu_line(device, device->id);
}
