/* Seldom used parts of the standard, on two ranks; argv[1] names the case. Messages go from rank 0
 * to rank 1 and differ in size, so that a wrong pairing shows. */
#include <assert.h>
#include <mpi.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static char out[1000], in[2][1000];
static int rank;

static void pass(int bytes, MPI_Comm comm) {
    if (rank == 0) MPI_Send(out, bytes, MPI_BYTE, 1, 0, comm);
    else MPI_Recv(in, 1000, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
}

/* Over twin communicators, which the two ranks first use in different orders. */
static void pass_crosswise(int bytes, MPI_Comm twins[2]) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    for (int at = 0; at < 2; at++)
        if (rank == 0) MPI_Isend(out, bytes + at, MPI_BYTE, 1, 0, twins[at], &requests[at]);
        else MPI_Irecv(in[at], 1000, MPI_BYTE, 0, 0, twins[1 - at], &requests[at]);
    MPI_Waitall(2, requests, statuses);
    for (int at = 0; at < 2; at++) MPI_Comm_free(&twins[at]);
}

static MPI_Request outstanding;
static MPI_Comm inner[2];
static int copies;

#define DELETER(name) static int name(MPI_Comm comm, int key, void *value, void *state)
#pragma GCC diagnostic ignored "-Wunused-parameter"

DELETER(finish_exchange) {
    if (rank == 0) pass(1, WORLD);
    else MPI_Wait(&outstanding, MPI_STATUS_IGNORE);
    pass(6, comm);
    return MPI_SUCCESS;
}

/* With more calls than the spool's first segment holds. */
DELETER(say_goodbye) {
    for (int call = 0; call < 2000; call++) MPI_Barrier(MPI_COMM_SELF);
    pass(5, WORLD);
    return MPI_SUCCESS;
}

static int copy_twice(MPI_Comm comm, int key, void *state, void *value, void *copy, int *copied) {
    *copied = 0;
    return copies < 2 ? MPI_Comm_dup(WORLD, &inner[copies++]) : 12345;
}

static void attach(MPI_Comm comm, MPI_Comm_copy_attr_function *copy,
                   MPI_Comm_delete_attr_function *delete) {
    int key;
    MPI_Comm_create_keyval(copy, delete, &key, NULL);
    MPI_Comm_set_attr(comm, key, NULL);
}

static void callbacks(void) {
    MPI_Comm comm, copy;
    MPI_Comm_dup(WORLD, &comm);
    attach(comm, MPI_COMM_NULL_COPY_FN, finish_exchange);
    if (rank == 1) MPI_Irecv(in[1], 1000, MPI_BYTE, 0, MPI_ANY_TAG, WORLD, &outstanding);
    MPI_Comm_free(&comm);

    MPI_Comm_dup(WORLD, &comm);
    attach(comm, copy_twice, MPI_COMM_NULL_DELETE_FN);
    for (int at = 0; at < 2; at++) MPI_Comm_dup(comm, &copy);
    pass_crosswise(2, inner);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    assert(MPI_Comm_dup(comm, &copy) != MPI_SUCCESS);

    pass(4, WORLD);
    attach(MPI_COMM_SELF, MPI_COMM_NULL_COPY_FN, say_goodbye);
}

static void completions(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0) {
        for (int bytes = 1; bytes <= 5; bytes++) pass(bytes, WORLD);
        MPI_Barrier(WORLD);
    } else {
        MPI_Barrier(WORLD);
        for (int round = 0; round < 2; round++) {
            MPI_Irecv(in, 1000, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, requests);
            for (int done = 0; !done;) MPI_Request_get_status(requests[0], &done, statuses);
            if (round) MPI_Wait(requests, statuses);
            else MPI_Request_free(requests);
        }
        MPI_Irecv(in[0], 1000, MPI_BYTE, 0, 0, WORLD, &requests[0]);
        MPI_Irecv(in[1], 1, MPI_BYTE, 0, 0, WORLD, &requests[1]);
        assert(MPI_Waitall(2, requests, statuses) != MPI_SUCCESS);
        MPI_Irecv(in, 1, MPI_BYTE, 0, 0, WORLD, requests);
        assert(MPI_Wait(requests, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    }
    pass(6, WORLD);
}

static void cancel_and_free(void) {
    pass(1, WORLD);
    if (rank == 1) {
        MPI_Request request;
        MPI_Irecv(in, 1000, MPI_BYTE, 0, 0, WORLD, &request);
        MPI_Cancel(&request);
        MPI_Request_free(&request);
    }
    MPI_Barrier(WORLD);
    pass(2, WORLD);
    pass(3, WORLD);
}

static void exchanges(void) {
#if MPI_VERSION >= 4
    MPI_Request request;
    MPI_Status status = {.MPI_SOURCE = 1, .MPI_TAG = 7};
    for (int round = 0; round < 2; round++) {
        int source = round ? MPI_ANY_SOURCE : 0;
        if (rank == 0) {
            pass(1 + round, WORLD);
            MPI_Recv(in, 1000, MPI_BYTE, 1, 1, WORLD, &status);
        } else {
            MPI_Isendrecv(out, 9, MPI_BYTE, 0, 1, in, 1000, MPI_BYTE, source, 0, WORLD, &request);
            MPI_Wait(&request, &status);
        }
    }
    pass(3, WORLD);
#endif
}

static MPI_Datatype type;

static void *free_type(void *unused) {
    usleep(100000);
    MPI_Type_free(&type);
    return NULL;
}

static void *create_twin(void *tag) {
    MPI_Group group;
    MPI_Comm_group(WORLD, &group);
    MPI_Comm_create_group(WORLD, group, (long)tag, &inner[(long)tag]);
    MPI_Group_free(&group);
    return NULL;
}

static void threads(void) {
    pthread_t others[2];
    if (rank == 0) {
        MPI_Type_contiguous(1, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        pthread_create(others, NULL, free_type, NULL);
        MPI_Ssend(out, 1, type, 1, 0, WORLD);
        pthread_join(others[0], NULL);
    } else {
        usleep(200000);
        pass(1, WORLD);
    }
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    assert(MPI_Send(out, 1, MPI_DATATYPE_NULL, 0, 0, comm) != MPI_SUCCESS);

    for (int round = 0; round < 20; round++) {
        for (long at = 0; at < 2; at++)
            pthread_create(&others[at], NULL, create_twin, (void *)(at ^ rank));
        for (int at = 0; at < 2; at++) pthread_join(others[at], NULL);
        pass_crosswise(2 + 2 * round, inner);
    }
}

int main(int argc, char **argv) {
    int provided, needed = strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
    MPI_Init_thread(&argc, &argv, needed, &provided);
    MPI_Comm_rank(WORLD, &rank);
#define CASE(name) if (strcmp(argv[1], #name) == 0) name()
    CASE(callbacks);
    CASE(completions);
    CASE(cancel_and_free);
    CASE(exchanges);
    CASE(threads);
    MPI_Finalize();
    return 0;
}
