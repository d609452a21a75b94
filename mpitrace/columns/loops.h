/* What the loops share. loops.py calls them. */
#include <stdint.h>

typedef int64_t i64;
typedef uint64_t u64;

static inline i64 least(i64 a, i64 b) { return a < b ? a : b; }
static inline i64 most(i64 a, i64 b) { return a > b ? a : b; }

/* Compiles a function, with all that it calls, for AVX2 as well. The loader picks one. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define VECTORISED __attribute__((flatten, target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

/* As `Columns` in loops.py. `width` is in bytes, and negative for a signed type. */
struct column {
    char *values;
    i64 width;
};

static inline i64 bytes_each(struct column it) { return it.width < 0 ? -it.width : it.width; }

/* Loops over several columns take this many rows at a time, which stay in the nearest cache. */
#define BLOCK_ROWS 512

/* Runs statements with `T` as the type of that width. Each type gets vector code of its own. */
#define WITH_TYPE(width, ...)                                                                      \
    switch (width) {                                                                               \
    case 1: { typedef uint8_t T; __VA_ARGS__; break; }                                             \
    case 2: { typedef uint16_t T; __VA_ARGS__; break; }                                            \
    case 4: { typedef uint32_t T; __VA_ARGS__; break; }                                            \
    case -1: { typedef int8_t T; __VA_ARGS__; break; }                                             \
    case -2: { typedef int16_t T; __VA_ARGS__; break; }                                            \
    case -4: { typedef int32_t T; __VA_ARGS__; break; }                                            \
    default: { typedef int64_t T; __VA_ARGS__; }                                                   \
    }
