/* Five barriers that go past a preloaded library. As a shared library, this offers `barriers`; as a
 * program, it calls those of LIBRARY under RTLD_DEEPBIND, or looks MPI_Barrier up in LIBRARY. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <string.h>

void barriers(void) {
    for (int turn = 0; turn < 5; turn++) MPI_Barrier(MPI_COMM_WORLD);
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
    void *library = dlopen(words[1], RTLD_NOW | (strcmp(words[2], "deepbind") ? 0 : RTLD_DEEPBIND));
    if (!strcmp(words[2], "deepbind")) ((void (*)(void))dlsym(library, "barriers"))();
    else
        for (int turn = 0; turn < 5; turn++)
            ((int (*)(MPI_Comm))dlsym(library, "MPI_Barrier"))(MPI_COMM_WORLD);
    return MPI_Finalize();
}
