/* The `mpitrace` command on Linux. It starts mpitrace-python, which lies beside it.
 *
 * It is not Python, because variables meant for the traced program, such as PYTHONHOME, would stop
 * an interpreter before its first line, and because Python forgets whether SIGPIPE was ignored.
 * launch/job/inheritance.py gives both back to the program. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern char **environ;

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

/* The other commands start no program, so the user's variables are meant for them. */
static bool records(const char *word) {
    for (const char *const *name = (const char *[]){OTHER_COMMANDS, NULL}; *name; name++)
        if (!strcmp(word, *name)) return false;
    return true;
}

static bool exists(const char *folder, const char *name) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return access(path, F_OK) == 0;
}

static bool is_for_program(const char *variable, const char *folder) {
    /* Outside an environment of its own, mpitrace may be found only through these. */
    if (starts_with(variable, "PYTHONPATH=") || starts_with(variable, "PYTHONUSERBASE="))
        return exists(folder, "../pyvenv.cfg") || exists(folder, "../conda-meta");
    return starts_with(variable, "PYTHON") && !starts_with(variable, "PYTHONDONTWRITEBYTECODE=") &&
           !starts_with(variable, "PYTHONPYCACHEPREFIX=");
}

static void hide_python_variables(const char *folder) {
    for (char **variable = environ, *hidden; *variable; variable++)
        if (is_for_program(*variable, folder) &&
            asprintf(&hidden, "MPITRACE_INTERNAL_HIDDEN_%s", *variable) > 0)
            *variable = hidden;
}

static int if_ignored(int number) {
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN ? number : 0;
}

int main(int count, char **arguments) {
    char folder[PATH_MAX] = "", script[2 * PATH_MAX], ignored[32];
    if (readlink("/proc/self/exe", folder, sizeof folder - 1) < 0) {
        fprintf(stderr, "mpitrace: cannot read /proc/self/exe: %s; mount /proc\n", strerror(errno));
        return 126;
    }
    *strrchr(folder, '/') = 0;
    if (count > 1 && records(arguments[1])) {
        hide_python_variables(folder);
        snprintf(ignored, sizeof ignored, "%d %d", if_ignored(SIGPIPE), if_ignored(SIGXFSZ));
        setenv("MPITRACE_INTERNAL_IGNORED_SIGNALS", ignored, true);
    }
    snprintf(script, sizeof script, "%s/mpitrace-python", folder);
    execv(script, arguments);
    fprintf(stderr, "mpitrace: cannot run %s: %s; install mpitrace again\n", script,
            strerror(errno));
    return 126;
}
