/* Sweeps over sorted times and intervals; intervals.py says what most are for.
 *
 * A "set" is sorted, and its intervals are disjoint. Every array is of 64-bit integers. */
#include "loops.h"

/* Keys often come in order for each track, but with the tracks mixed. So the range of the values
 * is split into buckets, and a search starts from the last answer in its key's bucket. */
#define BUCKETS 4096

struct search {
    const i64 *sorted;
    i64 count, shift, last, last_in_bucket[BUCKETS];
};

static void start_search(struct search *it, const i64 *sorted, i64 count) {
    *it = (struct search){.sorted = sorted, .count = count};
    while (count && ((u64)sorted[count - 1] - (u64)sorted[0]) >> it->shift >= BUCKETS) it->shift++;
}

/* As `passed`. */
static inline i64 search(struct search *it, i64 key) {
    i64 *near = &it->last_in_bucket[((u64)key >> it->shift) % BUCKETS];
    return *near = it->last = passed(it->sorted, it->count, key, *near ? *near : it->last);
}

i64 count_passed(const i64 *sorted, i64 count, const i64 *keys, i64 key_count, i64 *found) {
    struct search values;
    start_search(&values, sorted, count);
    for (i64 key = 0; key < key_count; key++) found[key] = search(&values, keys[key]);
    return key_count;
}

i64 find(const i64 *sorted, i64 count, const i64 *keys, i64 key_count, i64 *found) {
    struct search values;
    start_search(&values, sorted, count);
    /* The values are mostly consecutive, so many keys lie as far from their place as the last. */
    for (i64 key = 0, distance = 0; key < key_count; key++) {
        i64 at = keys[key] - distance;
        if (at < 0 || at >= count || sorted[at] != keys[key]) at = search(&values, keys[key]) - 1;
        if (at >= 0 && sorted[at] == keys[key]) distance = keys[key] - at;
        else at = -1;
        found[key] = at;
    }
    return key_count;
}

i64 contains(const i64 *set_starts, const i64 *set_ends, i64 members, const i64 *times, i64 count,
             i64 *found) {
    struct search starts;
    start_search(&starts, set_starts, members);
    for (i64 time = 0; time < count; time++) {
        i64 at = search(&starts, times[time]);
        found[time] = at && times[time] < set_ends[at - 1] ? at - 1 : -1;
    }
    return count;
}

/* Joins intervals that touch. Their starts are in order. */
i64 join(const i64 *starts, const i64 *ends, i64 count, i64 *set_starts, i64 *set_ends) {
    i64 members = 0;
    for (i64 at = 0; at < count; at++) {
        if (ends[at] <= starts[at]) continue;
        if (members && starts[at] <= set_ends[members - 1])
            set_ends[members - 1] = most(set_ends[members - 1], ends[at]);
        else
            set_starts[members] = starts[at], set_ends[members++] = ends[at];
    }
    return members;
}

/* `before` has, for each member of the set and for the end, the length of all earlier members. */
i64 overlap(const i64 *starts, const i64 *ends, i64 count, const i64 *set_starts,
            const i64 *set_ends, i64 members, const i64 *before, i64 *lengths) {
    for (i64 row = 0, at = 0; row < count; row++) {
        at = passed(set_starts, members, starts[row], at);
        i64 until_start = at ? before[at] - most(set_ends[at - 1] - starts[row], 0) : 0;
        at = passed(set_starts, members, ends[row], at);
        lengths[row] = (at ? before[at] - most(set_ends[at - 1] - ends[row], 0) : 0) - until_start;
    }
    return count;
}

/* Cuts intervals at the edges of a set, and keeps the pieces inside it, outside it or both.
 * Returns how many there are, even if that is more than the `room` for them. */
i64 cut(const i64 *starts, const i64 *ends, i64 count, const i64 *set_starts, const i64 *set_ends,
        i64 members, i64 keeps_inside, i64 keeps_outside, i64 room, i64 *piece_starts,
        i64 *piece_ends, i64 *rows, i64 *piece_members) {
    i64 pieces = 0;
    for (i64 row = 0, next = 0; row < count; row++) {
        next = passed(set_ends, members, starts[row], next);
        for (i64 now = starts[row], until; now < ends[row]; now = until) {
            int inside = next < members && set_starts[next] <= now;
            until = ends[row];
            if (next < members) until = least(until, inside ? set_ends[next] : set_starts[next]);
            if ((inside ? keeps_inside : keeps_outside) && until > now && pieces++ < room) {
                piece_starts[pieces - 1] = now, piece_ends[pieces - 1] = until;
                rows[pieces - 1] = row, piece_members[pieces - 1] = inside ? next : -1;
            }
            next += inside && until == set_ends[next];
        }
    }
    return pieces;
}

/* Gives each moment to the latest-started interval that is open then. The starts are in order.
 * `open` has room for `count` rows, and the results for twice as many. */
i64 flatten(const i64 *starts, const i64 *ends, i64 count, i64 *open, i64 *piece_starts,
            i64 *piece_ends, i64 *rows) {
    i64 pieces = 0, depth = 0, now = 0;
    for (i64 next = 0; next <= count; next++) {
        if (next < count && ends[next] <= starts[next]) continue;
        i64 limit = next < count ? starts[next] : INT64_MAX;
        while (depth && now < limit) {
            i64 row = open[depth - 1], until = least(ends[row], limit);
            if (until > now) {
                piece_starts[pieces] = now, piece_ends[pieces] = now = until;
                rows[pieces++] = row;
            }
            depth -= ends[row] <= limit;
        }
        if (next < count) open[depth++] = next, now = limit;
    }
    return pieces;
}

/* Lists the rows that are reached from `row` on, until `next` has -1. */
i64 follow(const i64 *next, i64 row, i64 *reached) {
    i64 count = 0;
    for (; row >= 0; row = next[row]) reached[count++] = row;
    return count;
}
