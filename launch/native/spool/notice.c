#include "spool/notice.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "options.h"
#include "spool/journal.h"
#include "spool/shield.h"

/* As a link's target, which needs no descriptor and, if it is short, no block of a full disk. */
int notice_leave(const char *directory, const char *topic, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, topic);
    return symlink(text, path) == 0 || errno == EEXIST ? 0 : errno;
}

/* The program may have closed descriptor 2 and got it back for a file of results. */
static bool stderr_is_the_jobs(void) {
    struct stat status;
    struct pollfd ready = {.fd = STDERR_FILENO, .events = POLLOUT};
    return fstat(STDERR_FILENO, &status) == 0 && status.st_dev == options()->stderr_device &&
           status.st_ino == options()->stderr_inode && poll(&ready, 1, 0) == 1 &&
           ready.revents == POLLOUT;
}

/* A write can raise SIGPIPE or SIGXFSZ, and from the background SIGTTOU. */
static void write_without_signals(const char *why) {
    sigset_t raised, programs_mask, pending;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE), sigaddset(&raised, SIGXFSZ), sigaddset(&raised, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &raised, &programs_mask);
    sigpending(&pending);
    if (dprintf(STDERR_FILENO, "mpitrace: %s; the program goes on untraced\n", why) < 0) {
        int number = errno == EPIPE ? SIGPIPE : SIGXFSZ;
        sigemptyset(&raised);
        sigaddset(&raised, number);
        if (!sigismember(&pending, number)) sigtimedwait(&raised, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &programs_mask, NULL);
}

void notice_stopped(const char *directory, const char *why) {
    SHIELDED;
    if (options()->quiet) return;
    /* The wrapper speaks for us if it can be told; it also notices a spool that was deleted. */
    int error = notice_leave(directory, "stopped", why);
    if (error && error != ENOENT && stderr_is_the_jobs()) write_without_signals(why);
}
