// An error handler that throws, as MPI::ERRORS_THROW_EXCEPTIONS does.
#include <mpi.h>

#include <cstdio>

static void throw_code(MPI_Comm *, int *code, ...) { throw *code; }

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(throw_code, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    char data[2] = {};
    try {
        MPI_Send(data, -1, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    } catch (int) {
        puts("caught");
    }
    try {
        MPI_Comm_dup(MPI_COMM_WORLD, nullptr);
    } catch (int) {
        puts("caught");
    }
    // Fortran's bindings come this way.
    PMPI_Sendrecv_replace(data, 2, MPI_BYTE, 0, 0, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
}
