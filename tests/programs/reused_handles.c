/* Threads of one rank send themselves messages, of as many bytes as the tag says. */
#include <mpi.h>
#include <pthread.h>

static void *talk(void *number) {
    int tag = (long)number;
    char out[8] = {0}, in[8];
    MPI_Request request;
    for (int round = 0; round < 40000; round++) {
        MPI_Irecv(in, sizeof in, MPI_BYTE, 0, tag, MPI_COMM_WORLD, &request);
        MPI_Send(out, tag, MPI_BYTE, 0, tag, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return NULL;
}

int main(int argc, char **argv) {
    int provided;
    pthread_t threads[4];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    for (long at = 0; at < 4; at++) pthread_create(&threads[at], NULL, talk, (void *)(at + 1));
    for (int at = 0; at < 4; at++) pthread_join(threads[at], NULL);
    MPI_Finalize();
    return 0;
}
