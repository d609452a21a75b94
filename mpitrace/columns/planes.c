/* Moves a column's bytes into planes and back, as HDF5's shuffle filter lays them out. */
#include <stdint.h>

typedef int64_t i64;

/* A loop for each width, so that the compiler can make vector code of it. */
#define LOOPS(type)                                                                                \
    static void gather_##type(type *restrict column, i64 rows, const uint8_t *restrict planes,     \
                              i64 stride) {                                                        \
        for (i64 row = 0; row < rows; row++) {                                                     \
            type value = 0;                                                                        \
            for (unsigned byte = 0; byte < sizeof(type); byte++)                                   \
                value |= (type)planes[byte * stride + row] << 8 * byte;                            \
            column[row] = value;                                                                   \
        }                                                                                          \
    }                                                                                              \
    static void scatter_##type(const type *restrict column, i64 rows, uint8_t *restrict planes,    \
                               i64 stride) {                                                       \
        for (i64 row = 0; row < rows; row++)                                                       \
            for (unsigned byte = 0; byte < sizeof(type); byte++)                                   \
                planes[byte * stride + row] = (uint8_t)(column[row] >> 8 * byte);                  \
    }
LOOPS(uint8_t)
LOOPS(uint16_t)
LOOPS(uint32_t)
LOOPS(uint64_t)

#define BY_WIDTH(loop)                                                                             \
    (width == 1   ? loop##_uint8_t(column, rows, planes, stride)                                   \
     : width == 2 ? loop##_uint16_t(column, rows, planes, stride)                                  \
     : width == 4 ? loop##_uint32_t(column, rows, planes, stride)                                  \
                  : loop##_uint64_t(column, rows, planes, stride))

/* `stride` is the distance from one plane to the next. */
i64 gather_planes(void *column, i64 rows, i64 width, const uint8_t *planes, i64 stride) {
    BY_WIDTH(gather);
    return rows;
}

i64 scatter_planes(const void *column, i64 rows, i64 width, uint8_t *planes, i64 stride) {
    BY_WIDTH(scatter);
    return rows;
}
