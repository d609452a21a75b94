/* Slow programs on two ranks, and their fixes: `computing SCENARIO slow|fixed`. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STEPS = 30, LARGE = 1 << 17, SUMS = 20000 };
static int rank, slow, step;
static volatile double sink = 1;

/* About 1 ms for each unit, with no use of memory. Each needs its own code, to be told apart. */
#define WORK(name)                                                                                 \
    __attribute__((noipa)) static void name(double units) {                                        \
        double x = sink;                                                                           \
        for (long turns = (long)(units * 400000); turns > 0; turns--) x = x * 0.999 + 0.001;       \
        sink = x;                                                                                  \
    }
WORK(relax)
WORK(refine)
WORK(format_report)
WORK(checksum)
WORK(produce)
WORK(consume)

static void agree(void) {
    double residual = sink;
    MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void uneven(void) {
    relax(!slow ? 20 : rank == 0 ? 32 : 8);
    agree();
}

static void uneven_halo(void) {
    double halo[64] = {0};
    relax(!slow ? 20 : rank == 1 ? 30 : 10);
    MPI_Sendrecv_replace(halo, 64, MPI_DOUBLE, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
}

static void alternating(void) {
    refine(!slow ? 10 : rank == step % 2 ? 20 : 0);
    relax(12);
    agree();
}

static void serial_report(void) {
    if (slow && rank == 0) format_report(10);
    relax(20);
    agree();
}

static void sleeping(void) {
    if (slow && rank == 1) usleep(15000);
    relax(15);
    agree();
}

static void runner_up(void) {
    if (slow && rank == 0) format_report(16);
    if (rank == 1) checksum(12);
    relax(14);
    agree();
}

/* The fix mends only the larger. */
static void two_causes(void) {
    relax(!slow ? 15 : rank == 1 ? 27 : 3);
    agree();
    if (rank == 0) format_report(6);
    agree();
}

static void late_send(void) {
    double value = 0;
    if (rank == 0 && slow) produce(18);
    if (rank == 0) MPI_Send(&value, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    if (rank == 0 && !slow) produce(18);
    if (rank == 1) MPI_Recv(&value, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) consume(16);
    agree();
}

static void late_receive(void) {
    static double block[LARGE];
    if (rank == 1 && slow) consume(18);
    if (rank == 1) MPI_Recv(block, LARGE, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1 && !slow) consume(18);
    if (rank == 0) MPI_Send(block, LARGE, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    if (rank == 0) produce(16);
    agree();
}

static void small_sums(void) {
    static double sums[SUMS];
    int together = slow ? 1 : SUMS;
    relax(20);
    for (int at = 0; at < SUMS; at += together)
        MPI_Allreduce(MPI_IN_PLACE, sums + at, together, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

#define SCENARIO(name) {#name, name}
static const struct {
    const char *name;
    void (*step)(void);
} scenarios[] = {SCENARIO(uneven),        SCENARIO(uneven_halo),  SCENARIO(alternating),
                 SCENARIO(serial_report), SCENARIO(runner_up),    SCENARIO(two_causes),
                 SCENARIO(late_send),     SCENARIO(late_receive), SCENARIO(small_sums),
                 SCENARIO(sleeping)};

int main(int count, char **arguments) {
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    slow = !strcmp(arguments[2], "slow");
    MPI_Barrier(MPI_COMM_WORLD);
    for (size_t at = 0; at < sizeof scenarios / sizeof *scenarios; at++)
        if (!strcmp(arguments[1], scenarios[at].name))
            for (step = 0; step < STEPS; step++) scenarios[at].step();
    MPI_Finalize();
}
