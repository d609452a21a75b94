#include "cupti/calls.h"

#include <stdatomic.h>
#include <string.h>

#include "cupti/load.h"
#include "spool/journal.h"

/* Calls that frameworks make around every launch, and that neither wait nor start anything. */
static const struct {
    uint32_t activity, id, since_version;
} chatter[] = {
    {ACTIVITY_RUNTIME_CALL, RUNTIME_GET_DEVICE, 0},
    {ACTIVITY_RUNTIME_CALL, RUNTIME_GET_LAST_ERROR, 0},
    {ACTIVITY_RUNTIME_CALL, RUNTIME_PEEK_AT_LAST_ERROR, 0},
    {ACTIVITY_RUNTIME_CALL, RUNTIME_PUSH_CONFIGURATION, CUPTI_13},
    {ACTIVITY_RUNTIME_CALL, RUNTIME_POP_CONFIGURATION, CUPTI_13},
    {ACTIVITY_RUNTIME_CALL, RUNTIME_GET_KERNEL, CUPTI_13},
    {ACTIVITY_DRIVER_CALL, DRIVER_GET_CURRENT_CONTEXT, 0},
    {ACTIVITY_DRIVER_CALL, DRIVER_GET_PRIMARY_CONTEXT_STATE, 0},
    {ACTIVITY_DRIVER_CALL, DRIVER_GET_KERNEL_ATTRIBUTE, 0},
};

void cupti_mute_chatter(void) {
    /* Both came with 12.5. Before that, the records are made and then skipped. */
    if (!cupti.ActivityEnableRuntimeApi || !cupti.ActivityEnableDriverApi) return;
    for (size_t at = 0; at < LENGTH(chatter); at++) {
        if (cupti.version < chatter[at].since_version) continue;
        if (chatter[at].activity == ACTIVITY_RUNTIME_CALL)
            cupti.ActivityEnableRuntimeApi(chatter[at].id, false);
        else cupti.ActivityEnableDriverApi(chatter[at].id, false);
    }
}

bool cupti_is_chatter(const struct cupti_call *call) {
    for (size_t at = 0; at < LENGTH(chatter); at++)
        if (call->id == chatter[at].id && call->activity == chatter[at].activity) return true;
    return false;
}

static uint32_t look_up_call_name(const struct cupti_call *call) {
    bool driver = call->activity == ACTIVITY_DRIVER_CALL;
    const char *full = NULL;
    char name[128];
    int result = cupti.GetCallbackName(driver ? DOMAIN_DRIVER : DOMAIN_RUNTIME, call->id, &full);
    /* Underscores set off CUPTI's suffixes (_v2, _ptsz, _v7000), and begin the calls that nvcc
     * writes: from CUDA 13, a launch with <<< >>> is __cudaLaunchKernel. */
    const char *bare = result == RESULT_SUCCESS && full ? full + strspn(full, "_") : "";
    if (*bare) snprintf(name, sizeof name, "%.*s", (int)strcspn(bare, "_"), bare);
    else snprintf(name, sizeof name, "CUDA %s call %u", driver ? "driver" : "runtime", call->id);
    return journal_name(name);
}

uint32_t cupti_call_name(const struct cupti_call *call) {
    static atomic_uint known[2][2048]; /* Plus one, so that 0 means not yet known. */
    if (call->id >= LENGTH(*known)) return look_up_call_name(call);
    atomic_uint *name = &known[call->activity == ACTIVITY_DRIVER_CALL][call->id];
    if (!*name) *name = look_up_call_name(call) + 1;
    return *name - 1;
}
