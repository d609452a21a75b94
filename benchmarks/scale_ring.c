/* In each of argv[1] steps, passes a number round a ring and sums it: four MPI calls a rank. */
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (long step = atol(argv[1]); step > 0; step--) {
        long received, sum;
        MPI_Request request;
        MPI_Irecv(&received, 1, MPI_LONG, (rank + size - 1) % size, 0, MPI_COMM_WORLD, &request);
        MPI_Send(&step, 1, MPI_LONG, (rank + 1) % size, 0, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Allreduce(&received, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
