/* Moves columns' bytes into planes and back, as HDF5's shuffle filter lays them out. */
#include "loops.h"

static inline void gather(char *restrict values, i64 width, i64 rows, const char *restrict planes,
                          i64 stride) {
    for (i64 row = 0; row < rows; row++)
        for (i64 byte = 0; byte < width; byte++)
            values[row * width + byte] = planes[byte * stride + row];
}

static inline void scatter(const char *restrict values, i64 width, i64 rows, char *restrict planes,
                           i64 stride) {
#ifndef __clang__
#pragma GCC ivdep /* The planes do not overlap; knowing that makes this six times as fast. */
#endif
    for (i64 row = 0; row < rows; row++)
        for (i64 byte = 0; byte < width; byte++)
            planes[byte * stride + row] = values[row * width + byte];
}

/* Fills `rows` of each column, from row `first` on. `offsets` has the number of each column's first
 * plane, and `stride` is the distance from one plane to the next. */
VECTORISED i64 gather_planes(const struct column *columns, i64 count, const i64 *offsets, i64 first,
                             i64 rows, const char *planes, i64 stride) {
    for (i64 at = 0; at < count; at++)
        WITH_TYPE(bytes_each(columns[at]), gather(columns[at].values + first * sizeof(T), sizeof(T),
                                                  rows, planes + offsets[at] * stride, stride));
    return rows;
}

VECTORISED i64 scatter_planes(const struct column *columns, i64 count, const i64 *offsets,
                              i64 first, i64 rows, char *planes, i64 stride) {
    for (i64 at = 0; at < count; at++)
        WITH_TYPE(bytes_each(columns[at]), scatter(columns[at].values + first * sizeof(T),
                                                   sizeof(T), rows, planes + offsets[at] * stride,
                                                   stride));
    return rows;
}
