/* Makes argv[1] allreduces of one number on each rank, and nothing else. */
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (long left = atol(argv[1]), sum; left > 0; left--)
        MPI_Allreduce(&left, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
}
