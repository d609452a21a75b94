/* Rank 1 polls for a message that rank 0 sends after 0.3 s, and computes for argv[1] microseconds
 * between polls. It prints how often it polled, and for how many seconds it computed. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, data = 0, arrived = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        usleep(300000);
        MPI_Send(&data, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else {
        double step = 1e-6 * atof(argv[1]), computed = 0;
        long polls = 0;
        MPI_Request request;
        MPI_Irecv(&data, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
        for (; !arrived; polls++) {
            double start = MPI_Wtime(), now = start;
            while (now - start < step) now = MPI_Wtime();
            computed += now - start;
            MPI_Test(&request, &arrived, MPI_STATUS_IGNORE);
        }
        printf("%ld %f\n", polls, computed);
    }
    MPI_Finalize();
    return 0;
}
