/* Starts CUPTI when the program starts CUDA, or says why it cannot. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "cupti/flush.h"
#include "cupti/load.h"
#include "cupti/records.h"
#include "cupti/window.h"
#include "spool/journal.h"

/* The program's own profiler, once it has started one. */
static _Atomic(const char *) rival;

static const char *name_of(int result) {
    const char *text = NULL;
    return cupti.GetResultString(result, &text) == RESULT_SUCCESS && text ? text : "unknown";
}

static bool is_barred(int result) {
    return result == RESULT_VIRTUAL_GPU || result == RESULT_NO_PRIVILEGES ||
           (result >= RESULT_FIRST_BARRED && result <= RESULT_LAST_BARRED);
}

static bool succeeded(int result, const char *function) {
    if (result == RESULT_SUCCESS) return true;
    if (result == RESULT_OTHER_SUBSCRIBER) {
        journal_note(NOT_RECORDED "another profiler or debugger is using CUPTI, which serves only "
                     "one; run without it to get GPU lanes");
    } else if (result == RESULT_NOT_INITIALIZED) {
        journal_note(NOT_RECORDED "the NVIDIA driver is too old for %s; set MPITRACE_CUPTI to a "
                     "libcupti.so no newer than the CUDA version that nvidia-smi shows",
                     cupti.path);
    } else if (is_barred(result)) {
        journal_note(NOT_RECORDED "CUPTI may not trace on this machine (%s); ask its administrator",
                     name_of(result));
    } else {
        journal_note(NOT_RECORDED "%s of %s failed with error %d (%s); set MPITRACE_CUPTI to the "
                     "libcupti.so of the CUDA version that nvidia-smi shows",
                     function, cupti.path, result, name_of(result));
    }
    return false;
}

/* From NVIDIA's release notes; each was mended in Update 1 of its release. */
static void warn_of_faults(uint32_t version, const char *text) {
    const char *fault = version == 130000   ? "can crash or hang the program as it flushes"
                        : version == 130400 ? "takes ever more CPU time in a long trace"
                                            : NULL;
    if (fault)
        journal_note("CUPTI %s %s; install a later nvidia-cuda-cupti, and name it in "
                     "MPITRACE_CUPTI", text, fault);
}

static bool version_is_known(uint32_t version) {
    /* From CUDA 13 the number spells the release; before, it only counted changes. */
    char text[32];
    if (version < CUPTI_13) sprintf(text, "API %u", version);
    else sprintf(text, "%u.%u.%u", version / 10000, version / 100 % 100, version % 100);
    journal_setting("cupti", text);
    warn_of_faults(version, text);
    if (version >= OLDEST_CUPTI_VERSION && version < 140000) return true;
    /* Its records may be laid out differently, and a wrong pointer would crash the program. */
    journal_note(NOT_RECORDED "%s is of version %s, and mpitrace reads those of CUDA 12.1 to 13; "
                 "set MPITRACE_CUPTI to one of these, or upgrade mpitrace", cupti.path, text);
    return false;
}

static bool start_recording(void) {
    void *subscriber;
    if (rival) {
        journal_note(NOT_RECORDED "the program started %s, and CUPTI serves only one profiler; "
                     "run without it to get GPU lanes", rival);
        return false;
    }
    /* Subscribing comes first, since no other call reports a rival. */
    if (!cupti_load() ||
        !succeeded(cupti.Subscribe(&subscriber, cupti_on_program_event, NULL), "cuptiSubscribe"))
        return false;
    /* By default CUPTI calls a thread by half of its pthread_t, which no MPI record shares. */
    if (!succeeded(cupti.GetVersion(&cupti.version), "cuptiGetVersion") ||
        !version_is_known(cupti.version) ||
        !succeeded(cupti.SetThreadIdType(THREAD_IDS_OF_SYSTEM), "cuptiSetThreadIdType") ||
        !succeeded(cupti_supply_buffers(), "cuptiActivityRegisterCallbacks") ||
        !succeeded(cupti_start_activities(), "cuptiActivityEnable")) {
        cupti.Unsubscribe(subscriber);
        return false;
    }
    cupti_take_stock();
    cupti_start_flushing(subscriber);
    return true;
}

/* The driver calls this inside the program's cuInit, so nothing here may call CUDA. It may call it
 * again, and takes any result but 1 for a failure. */
EXPORT int InitializeInjection(void) {
    static atomic_bool called;
    int programs_errno = errno;
    if (!atomic_exchange(&called, true) && journal_open()) {
        /* Threads inherit this mask, so neither ours nor CUPTI's takes a signal of the program. */
        sigset_t all, programs_mask;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &programs_mask);
        bool recording = start_recording();
        struct line line;
        line_begin(&line, "cuda");
        line_integer(&line, "recording", recording);
        line_commit(&line);
        pthread_sigmask(SIG_SETMASK, &programs_mask, NULL);
    }
    errno = programs_errno;
    return 1;
}

/* For Python, before another profiler starts: it would take CUPTI from us, or fail to get it. */
EXPORT void mpitrace_release_cupti(const char *profiler) {
    const char *none = NULL;
    if (!rival && atomic_compare_exchange_strong(&rival, &none, strdup(profiler) ?: "a profiler"))
        cupti_release(rival);
}
