/* Built with -DLINE=N. Every build has the same code at the same offsets, on another line. */
#include <mpi.h>

static char buffer[1000];

void plugged(void) {
#line LINE
    MPI_Bcast(buffer, __LINE__, MPI_BYTE, 0, MPI_COMM_SELF);
    __asm__ volatile("");
}
