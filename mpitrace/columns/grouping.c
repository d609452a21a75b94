/* The loops of grouping.py. Every array is of 64-bit integers. */
#include "loops.h"

/* Numbers the keys in order of first appearance, and lists the distinct ones. `slots` is a hash
 * table of 2^bits zeros. Returns how many there are, or -1 if they would fill over half of it. */
i64 number_keys(const i64 *keys, i64 count, i64 *slots, i64 bits, i64 *distinct, i64 *numbers) {
    i64 found = 0, mask = ((i64)1 << bits) - 1;
    for (i64 row = 0; row < count; row++) {
        i64 at = (i64)((uint64_t)keys[row] * 0x9E3779B97F4A7C15 >> (64 - bits));
        while (slots[at] && distinct[slots[at] - 1] != keys[row]) at = (at + 1) & mask;
        if (!slots[at]) {
            if (2 * found > mask) return -1;
            distinct[found++] = keys[row];
            slots[at] = found;
        }
        numbers[row] = slots[at] - 1;
    }
    return found;
}

/* Lists each row `counts` times, with the numbers from its first on. */
i64 expand(const i64 *firsts, const i64 *counts, i64 count, i64 *rows, i64 *numbers) {
    i64 listed = 0;
    for (i64 row = 0; row < count; row++)
        for (i64 at = 0; at < counts[row]; at++)
            rows[listed] = row, numbers[listed++] = firsts[row] + at;
    return listed;
}
