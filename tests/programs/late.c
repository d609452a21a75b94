/* Twenty steps, in each of which rank 1 takes 30 ms and rank 0 takes 10. argv[1] says how they then
 * meet; or names another shape of program. */
#include <mpi.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { STEPS = 20 };
static int rank, data[2];

static long cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define COMPUTE(ms)                                                                                \
    for (long end = cpu_ms() + ms; cpu_ms() < end;)                                                \
        for (volatile int count = 0; count < 100000;) count++
static void light(void) { COMPUTE(10); }
static void heavy(void) { COMPUTE(30); }
static void rest(void) { usleep(rank ? 30000 : 10000); }

static void one_sided(int by_fences) {
    MPI_Win window;
    MPI_Group world, other;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_excl(world, 1, &rank, &other);
    int *shared;
    MPI_Win_allocate(4, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &shared, &window);
    if (by_fences) MPI_Win_fence(0, window);
    for (int step = 0; step < STEPS; step++) {
        rest();
        if (!by_fences) MPI_Win_post(other, 0, window), MPI_Win_start(other, 0, window);
        MPI_Put(data, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, window);
        if (by_fences) MPI_Win_fence(0, window);
        else MPI_Win_complete(window), MPI_Win_wait(window);
    }
    MPI_Win_free(&window);
}

static void files(void) {
    for (int step = 0; step < STEPS; step++) {
        MPI_File own, both;
        int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY;
        MPI_File_open(MPI_COMM_WORLD, "both.dat", mode, MPI_INFO_NULL, &both);
        if (rank) MPI_File_open(MPI_COMM_SELF, "own.dat", mode, MPI_INFO_NULL, &own);
        if (rank) MPI_File_close(&own);
        rest();
        MPI_File_write_at_all(both, 4 * rank, data, 1, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_close(&both);
    }
}

static void poll_and_sleep(void) {
    MPI_Request request;
    rest();
    MPI_Irecv(data, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request);
    MPI_Send(data + 1, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    for (int arrived; MPI_Test(&request, &arrived, MPI_STATUS_IGNORE), !arrived;) usleep(500);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!strcmp(argv[1], "fence")) one_sided(1);
    if (!strcmp(argv[1], "epochs")) one_sided(0);
    if (!strcmp(argv[1], "files")) files();
    for (int step = 0; step < STEPS; step++) {
        if (!strcmp(argv[1], "polls")) poll_and_sleep();
        if (strcmp(argv[1], "threads")) continue;
#pragma omp parallel num_threads(2)
        (gettid() == getpid() ? light : heavy)();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
