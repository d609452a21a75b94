/* Makes an MPI call by each of 2^DEPTH paths, and prints its peak memory in kB. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

__attribute__((noipa)) static void branch(int depth) {
    if (!depth) {
        MPI_Barrier(MPI_COMM_SELF);
    } else {
        branch(depth - 1);
        branch(depth - 1);
    }
    __asm__ volatile("");
}

int main(int count, char **arguments) {
    MPI_Init(&count, &arguments);
    branch(atoi(arguments[1]));
    MPI_Finalize();
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss);
}
