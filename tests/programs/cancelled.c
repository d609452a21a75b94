/* Cancels threads that are inside the recorder, which then must still serve the main thread. */
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>

static int finished_calls;

/* With a cancellation pending, the first cancellation point that the thread meets would end it. A
 * thread's first record opens a file, and a new name writes to the journal. */
static void *work(void *number) {
    char name[32];
    int found;
    snprintf(name, sizeof name, "thread %d", *(int *)number);
    pthread_cancel(pthread_self());
    for (int turn = 0; turn < 3000; turn++) { /* Past the end of the first segment. */
        if (*(int *)number % 2) nvtxMarkA(name);
        else MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE), MPI_Barrier(MPI_COMM_SELF);
        finished_calls++;
    }
    pthread_testcancel();
    return NULL;
}

int main(void) {
    int provided, cancelled = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    nvtxMarkA("before");
    for (int number = 0; number < 4; number++) {
        pthread_t thread;
        void *result;
        pthread_create(&thread, NULL, work, &number);
        pthread_join(thread, &result);
        cancelled += result == PTHREAD_CANCELED;
    }
    nvtxMarkA("after");
    printf("%d cancelled after %d calls\n", cancelled, finished_calls);
    return MPI_Finalize();
}
