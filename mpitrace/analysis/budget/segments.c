/* The sweep of `Segmenter.of` in segments.py. All times are laid out by track. */
#include "../../columns/loops.h"

/* Cuts stretches wherever the conditions or the innermost event change. Returns how many segments
 * there are, even if that is more than the `room` for them.
 *
 * The parts, each with its conditions, cover all time. The pieces of events are a set. `labels`
 * and `own_categories` are by row. The tables are by conditions: `categories` has `no_event` + 1
 * entries for each, by own category, and `bare_labels` one, for time without an event. */
i64 segment(const i64 *starts, const i64 *ends, i64 count, const i64 *part_ends,
            const i64 *conditions, i64 parts, const i64 *piece_starts, const i64 *piece_ends,
            const i64 *piece_rows, i64 pieces, const i64 *labels, const uint8_t *own_categories,
            const i64 *bare_labels, const uint8_t *categories, i64 no_event, i64 room,
            i64 *restrict out_stretches, i64 *restrict out_starts, i64 *restrict out_ends,
            i64 *restrict out_rows, i64 *restrict out_labels, uint8_t *restrict out_categories) {
    i64 found = 0;
    for (i64 stretch = 0, part = 0, piece = 0; stretch < count; stretch++) {
        part = passed(part_ends, parts, starts[stretch], part);
        piece = passed(piece_ends, pieces, starts[stretch], piece);
        for (i64 now = starts[stretch], until; now < ends[stretch]; now = until, found++) {
            i64 row = piece < pieces && piece_starts[piece] <= now ? piece_rows[piece] : -1;
            until = least(ends[stretch], part_ends[part]);
            if (piece < pieces) until = least(until, (row < 0 ? piece_starts : piece_ends)[piece]);
            if (found < room) {
                i64 own = row < 0 ? no_event : own_categories[row];
                out_stretches[found] = stretch, out_rows[found] = row;
                out_starts[found] = now, out_ends[found] = until;
                out_labels[found] = row < 0 ? bare_labels[conditions[part]] : labels[row];
                out_categories[found] = categories[conditions[part] * (no_event + 1) + own];
            }
            part += until == part_ends[part];
            piece += row >= 0 && until == piece_ends[piece];
        }
    }
    return found;
}
