#include "cupti/window.h"

#include <stdatomic.h>

#include "spool/clock.h"
#include "cupti/calls.h"
#include "cupti/load.h"
#include "spool/journal.h"
#include "options.h"

static const enum cupti_activity required[] = {
    ACTIVITY_CONCURRENT_KERNEL, ACTIVITY_COPY,         ACTIVITY_PEER_COPY, ACTIVITY_MEMSET,
    ACTIVITY_DRIVER_CALL,       ACTIVITY_RUNTIME_CALL, ACTIVITY_OVERHEAD,
};
static const enum cupti_activity of_awaits[] = {ACTIVITY_SYNCHRONIZATION, ACTIVITY_EVENT};

static bool with_awaits, enabled;
static atomic_bool requested, stopped;
static atomic_uint changes_due;

static void disable(void) {
    for (size_t at = 0; at < LENGTH(required); at++) cupti.ActivityDisable(required[at]);
    for (size_t at = 0; with_awaits && at < LENGTH(of_awaits); at++)
        cupti.ActivityDisable(of_awaits[at]);
}

static int enable(void) {
    for (size_t at = 0; at < LENGTH(required); at++) {
        int result = cupti.ActivityEnable(required[at]);
        if (result == RESULT_SUCCESS) continue;
        disable();
        return result;
    }
    /* Without these a synchronise only seems to wait for the whole device. */
    for (size_t at = 0; with_awaits && at < LENGTH(of_awaits); at++)
        cupti.ActivityEnable(of_awaits[at]);
    /* Otherwise every cudaStreamQuery that finds work unfinished would count as a wait. */
    if (with_awaits && cupti.ActivityEnableAllSyncRecords) cupti.ActivityEnableAllSyncRecords(0);
    cupti_mute_chatter(); /* Afterwards, as enabling an activity undoes it. */
    return RESULT_SUCCESS;
}

static bool inside_window(void) {
    int64_t now_ns = clock_read_ns(CLOCK_MONOTONIC_RAW);
    return !stopped && (requested || !options()->on_request) &&
           options()->window_start_ns <= now_ns && now_ns < options()->window_end_ns;
}

/* No lock may be held while calling CUPTI, so a thread that finds another here leaves its change
 * to that one. */
static int switch_as_due(void) {
    int result = RESULT_SUCCESS;
    if (changes_due++) return result;
    do {
        if (inside_window() == enabled) continue;
        if (enabled) disable();
        else result = enable();
        enabled = !enabled && result == RESULT_SUCCESS;
        if (result != RESULT_SUCCESS) stopped = true;
    } while (--changes_due);
    return result;
}

static void switch_or_say_why_not(void) {
    int result = switch_as_due();
    if (result != RESULT_SUCCESS)
        journal_note(NOT_RECORDED "cuptiActivityEnable failed with error %d as the window opened",
                     result);
}

int cupti_start_activities(void) {
    /* These releases time every CUDA event on the GPU for the records, which can couple streams. */
    bool intrusive = cupti.version >= CUPTI_12_8 && cupti.version < CUPTI_13;
    enum awaits awaits = options()->awaits;
    with_awaits = awaits == AWAITS_ALWAYS || (awaits == AWAITS_AUTO && !intrusive);
    int result = cupti.ActivityEnable(ACTIVITY_DEVICE);
    if (result == RESULT_SUCCESS) result = switch_as_due();
    if (result != RESULT_SUCCESS) cupti.ActivityDisable(ACTIVITY_DEVICE);
    return result;
}

void cupti_stop_activities(void) {
    stopped = true;
    switch_as_due();
    cupti.ActivityDisable(ACTIVITY_DEVICE);
}

int64_t cupti_follow_window(void) {
    int64_t now_ns = clock_read_ns(CLOCK_MONOTONIC_RAW);
    switch_or_say_why_not();
    int64_t edge_ns = now_ns < options()->window_start_ns ? options()->window_start_ns
                                                          : options()->window_end_ns;
    return edge_ns > now_ns ? (edge_ns - now_ns) / 1000000 + 1 : INT64_MAX;
}

void cupti_capture_requested(bool wanted) {
    if (atomic_exchange(&requested, wanted) == wanted) return;
    struct line line;
    line_begin(&line, "capture");
    line_integer(&line, "on", wanted);
    line_integer(&line, "monotonic_ns", clock_read_ns(CLOCK_MONOTONIC_RAW));
    line_commit(&line);
    switch_or_say_why_not();
}
