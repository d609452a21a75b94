/* Each broadcast has as many bytes as the number of the line that should be its site.
 * The arguments are libraries built from plugin.c. */
#include <alloca.h>
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <ucontext.h>

#define APART __attribute__((noipa))
/* Keeps a call from becoming a jump. */
#define STAY __asm__ volatile("" ::: "memory")
#define BROADCAST(bytes) do { MPI_Bcast(buffer, bytes, MPI_BYTE, 0, MPI_COMM_SELF); STAY; } while (0)

static char buffer[1000];

static inline __attribute__((always_inline)) void inlined(void) {
    BROADCAST(__LINE__);
    BROADCAST(__LINE__);
}

APART static void wrapper(int bytes) { BROADCAST(bytes); }

/* Their frames are of one size, so only the return address tells their calls apart. */
APART static void left(void) { wrapper(__LINE__); STAY; }
APART static void right(void) { wrapper(__LINE__); STAY; }

APART static void with_array(int bytes) {
    _Alignas(64) volatile char aligned[64];
    volatile char *array = alloca(bytes);
    array[0] = aligned[0] = 0;
    BROADCAST(__LINE__);
    BROADCAST(__LINE__);
}

APART static void descend(int depth) {
    if (depth) descend(depth - 1);
    else BROADCAST(__LINE__);
    STAY;
}

APART static void *in_thread(void *nothing) {
    BROADCAST(__LINE__);
    return nothing;
}

APART static void in_fibre(void) { BROADCAST(__LINE__); }

static void run_fibre(void) {
    static char stack[1 << 18];
    static ucontext_t fibre, home;
    getcontext(&fibre);
    fibre.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fibre.uc_link = &home;
    makecontext(&fibre, in_fibre, 0);
    swapcontext(&home, &fibre);
}

int main(int count, char **arguments) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    for (int turn = 0; turn < 3; turn++) {
        BROADCAST(__LINE__);
        inlined();
        left();
        right();
        with_array(16 + 4096 * turn);
        descend(5000);
    }
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    run_fibre();
    for (int at = 1; at < count; at++) {
        void *library = dlopen(arguments[at], RTLD_NOW);
        void (*plugged)(void) = dlsym(library, "plugged");
        printf("%p\n", plugged);
        plugged();
        dlclose(library);
    }
    MPI_Finalize();
}
