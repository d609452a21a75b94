/* Walks forward through one slice of the run's graph; walk.py holds what lasts between slices.
 *
 * Each track has a gain: how much earlier than measured it gets to its present moment. Shortened
 * work adds to that, and so does a wait once it is over. An edge takes away whatever would put a
 * track ahead of its cause. With nothing shortened, every gain stays exactly 0. */
#include <stdbool.h>

#include "../../columns/loops.h"

/* As `Action` in graph.py. */
enum action { SIGNAL, AWAIT, END_WAIT };

struct replay {
    /* The actions, in order of time. `other` is a slot; for END_WAIT, the track waited for. */
    const i64 *time, *value;
    const int32_t *track, *other;
    const uint8_t *action, *ignored;
    /* Disjoint pieces of time, track by track, and the share of each that is saved. */
    const i64 *piece_start, *piece_end, *piece_stop;
    const double *rate;
    i64 *next_piece;
    /* By track. `ending` is its END_WAIT at the present time, until that is done; else -1. */
    double *gain;
    i64 *saved_until, *ending, *chain;
    /* By slot: the latest replayed time of its signals. */
    double *slot;
};

static inline void save_until(struct replay *it, i64 track, i64 now) {
    for (i64 *piece = &it->next_piece[track]; *piece < it->piece_stop[track]; ++*piece) {
        i64 start = it->piece_start[*piece], end = it->piece_end[*piece];
        if (start >= now) break;
        if (start < it->saved_until[track]) start = it->saved_until[track];
        it->gain[track] += it->rate[*piece] * (double)((end < now ? end : now) - start);
        if (end > now) break;
    }
    it->saved_until[track] = now;
}

static inline bool limit(double *gain, double most) {
    if (*gain <= most) return false;
    *gain = most;
    return true;
}

/* A wait's cause may be ending a wait of its own at this very moment, so that one goes first. */
static void end_wait(struct replay *it, i64 track) {
    i64 depth = 0;
    for (i64 at; (at = it->ending[track]) >= 0; track = it->other[at])
        it->chain[depth++] = at, it->ending[track] = -1;
    while (depth--) {
        i64 at = it->chain[depth];
        double cause = it->gain[it->other[at]], *gain = &it->gain[it->track[at]];
        *gain += (double)it->value[at];
        if (!it->ignored[at]) limit(gain, cause);
    }
}

/* Returns whether a track was held back, which can affect other actions at the same time. */
static bool follow_edges(struct replay *it, i64 first, i64 stop) {
    bool held = false;
    for (i64 at = first; at < stop; at++)
        if (it->action[at] == SIGNAL) {
            double replayed = (double)it->value[at] - it->gain[it->track[at]];
            if (replayed > it->slot[it->other[at]]) it->slot[it->other[at]] = replayed;
        }
    for (i64 at = first; at < stop; at++) {
        if (it->action[at] == SIGNAL || it->ignored[at]) continue;
        double most = it->action[at] == AWAIT ? (double)it->value[at] - it->slot[it->other[at]]
                                              : it->gain[it->other[at]];
        held |= limit(&it->gain[it->track[at]], most);
    }
    return held;
}

/* Chains of edges within one nanosecond are short; this also ends any rounding in a circle. */
#define MOST_ROUNDS 8

i64 replay(i64 count, const i64 *time, const int32_t *track, const int32_t *other,
           const i64 *value, const uint8_t *action, const uint8_t *ignored, const i64 *piece_start,
           const i64 *piece_end, const double *rate, i64 *next_piece, const i64 *piece_stop,
           i64 tracks, double *gain, i64 *saved_until, i64 *ending, i64 *chain, double *slot) {
    struct replay it = {
        .time = time, .track = track, .other = other, .value = value, .action = action,
        .ignored = ignored, .piece_start = piece_start, .piece_end = piece_end,
        .piece_stop = piece_stop, .rate = rate, .next_piece = next_piece, .gain = gain,
        .saved_until = saved_until, .ending = ending, .chain = chain, .slot = slot,
    };
    for (i64 first = 0, stop; first < count; first = stop) {
        for (stop = first; stop < count && time[stop] == time[first]; stop++) {
            save_until(&it, track[stop], time[first]);
            if (action[stop] != END_WAIT) continue;
            save_until(&it, other[stop], time[first]);
            ending[track[stop]] = stop;
        }
        for (i64 at = first; at < stop; at++) end_wait(&it, track[at]);
        for (int round = 0; round < MOST_ROUNDS; round++)
            if (!follow_edges(&it, first, stop) || stop - first == 1) break;
    }
    for (i64 at = 0; at < tracks; at++) save_until(&it, at, INT64_MAX);
    return count;
}
