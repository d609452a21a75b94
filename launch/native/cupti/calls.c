#include "cupti/calls.h"

#include <stdatomic.h>
#include <string.h>

#include "cupti/load.h"
#include "spool/journal.h"

/* Calls that neither wait nor start anything. Frameworks make them around every launch, and
 * CUDA-aware MPI for every message; UCX calls cuEventQuery on every turn of its progress loop. */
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
    {ACTIVITY_DRIVER_CALL, DRIVER_GET_KERNEL_NAME, CUPTI_12_4},
    {ACTIVITY_DRIVER_CALL, DRIVER_GET_CONTEXTS_DEVICE, 0},
    {ACTIVITY_DRIVER_CALL, DRIVER_GET_ANY_CONTEXTS_DEVICE, CUPTI_13},
    {ACTIVITY_DRIVER_CALL, DRIVER_QUERY_EVENT, 0},
    {ACTIVITY_DRIVER_CALL, DRIVER_GET_POINTER_ATTRIBUTE, 0},
    {ACTIVITY_DRIVER_CALL, DRIVER_GET_POINTER_ATTRIBUTES, 0},
    {ACTIVITY_DRIVER_CALL, DRIVER_IS_CAPTURING, 0},
    {ACTIVITY_DRIVER_CALL, DRIVER_IS_CAPTURING_PER_THREAD, 0},
    {ACTIVITY_RUNTIME_CALL, RUNTIME_GET_POINTER_ATTRIBUTES, 0},
    {ACTIVITY_RUNTIME_CALL, RUNTIME_IS_CAPTURING, 0},
    {ACTIVITY_RUNTIME_CALL, RUNTIME_IS_CAPTURING_PER_THREAD, 0},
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

/* A function in one word, which is never 0. */
enum { KNOWN = 1, POLL = 2, RECORDS_EVENT = 4, NAME_SHIFT = 3 };

static uint64_t look_up(const struct cupti_call *call) {
    bool driver = call->activity == ACTIVITY_DRIVER_CALL;
    const char *full = NULL;
    char name[128];
    int result = cupti.GetCallbackName(driver ? DOMAIN_DRIVER : DOMAIN_RUNTIME, call->id, &full);
    /* Underscores set off CUPTI's suffixes (_v2, _ptsz, _v7000), and begin the calls that nvcc
     * writes: from CUDA 13, a launch with <<< >>> is __cudaLaunchKernel. */
    const char *bare = result == RESULT_SUCCESS && full ? full + strspn(full, "_") : "";
    if (*bare) snprintf(name, sizeof name, "%.*s", (int)strcspn(bare, "_"), bare);
    else snprintf(name, sizeof name, "CUDA %s call %u", driver ? "driver" : "runtime", call->id);
    bool is_poll = strstr(name, "EventQuery") || strstr(name, "StreamQuery");
    return (uint64_t)journal_name(name) << NAME_SHIFT | KNOWN | (is_poll ? POLL : 0) |
           (strstr(name, "EventRecord") ? RECORDS_EVENT : 0);
}

struct cupti_function cupti_function_of(const struct cupti_call *call) {
    static atomic_uint_least64_t known[2][2048];
    bool fits = call->id < LENGTH(*known), driver = call->activity == ACTIVITY_DRIVER_CALL;
    uint64_t word = fits ? known[driver][call->id] : 0;
    if (!word) {
        word = look_up(call);
        if (fits) known[driver][call->id] = word;
    }
    return (struct cupti_function){word >> NAME_SHIFT, word & POLL, word & RECORDS_EVENT};
}
