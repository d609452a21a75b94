/* Spends known CPU time in two functions and on two OpenMP threads, and then sleeps. Prints
 * its main thread's CPU time in ns, and whether a sleep was interrupted. */
#include <mpi.h>
#include <stdio.h>
#include <time.h>

static long read_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

#define SPIN(ms)                                                                                   \
    for (long until = read_ns(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000L;                            \
         read_ns(CLOCK_THREAD_CPUTIME_ID) < until;)                                                \
        for (volatile int turn = 0; turn < 200000; turn++)

__attribute__((noipa)) void heavy(void) { SPIN(300); }
__attribute__((noipa)) void light(void) { SPIN(100); }
__attribute__((noipa)) void both(void) {
    heavy();
    light();
    __asm__ volatile("");
}

__attribute__((noipa)) void threaded(void) {
#pragma omp parallel num_threads(2)
    SPIN(500);
}

int main(void) {
    long start_ns = read_ns(CLOCK_THREAD_CPUTIME_ID);
    MPI_Init(NULL, NULL);
    int interrupted = nanosleep(&(struct timespec){0, 300000000}, NULL);
    both();
    threaded();
    interrupted |= nanosleep(&(struct timespec){0, 100000000}, NULL);
    MPI_Finalize();
    printf("%ld %d\n", read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns, interrupted);
}
