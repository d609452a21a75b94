#include "cupti/load.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "spool/journal.h"

struct cupti cupti;

enum { MOST_SITES = 8, FIRST_DRIVER_FOR_CUDA_13 = 580 };

/* What the program's loaded libraries tell of the CUPTI that suits it. */
struct program {
    /* Python environments. CuPy or PyTorch is loaded from one by the time it starts CUDA. */
    char *sites[MOST_SITES];
    size_t site_count;
    char *runtime_folder, *cupti_path;
    int runtime_major, driver_major;
};

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static void note_site(struct program *program, const char *path) {
    const char *site = strstr(path, "/site-packages/");
    if (!site) site = strstr(path, "/dist-packages/");
    if (!site || program->site_count == MOST_SITES) return;
    size_t length = strchr(site + 1, '/') - path;
    for (size_t at = 0; at < program->site_count; at++)
        if (strlen(program->sites[at]) == length && !strncmp(program->sites[at], path, length))
            return;
    char *copy = strndup(path, length);
    if (copy) program->sites[program->site_count++] = copy;
}

static int note_library(struct dl_phdr_info *library, size_t size, void *found) {
    (void)size;
    struct program *program = found;
    const char *path = library->dlpi_name, *name = file_name(path);
    /* Our own environment need not be the program's, and is searched later. */
    if (strstr(name, "libmpitrace") == name) return 0;
    note_site(program, path);
    /* Some wheels bundle it under a name such as libcupti-ae79a72e.so.12. */
    if (!program->cupti_path && (!strncmp(name, "libcupti.", 9) || !strncmp(name, "libcupti-", 9)))
        program->cupti_path = strdup(path);
    if (!program->runtime_folder && sscanf(name, "libcudart.so.%d", &program->runtime_major) == 1)
        program->runtime_folder = strndup(path, name - path);
    /* CuPy and nvcc link the runtime statically, but not these. */
    if (!program->runtime_major && sscanf(name, "libnvrtc.so.%d", &program->runtime_major) != 1)
        sscanf(name, "libcublas.so.%d", &program->runtime_major);
    /* libcuda.so.1 is a link to a file with the driver's version; under WSL, with 1.1. */
    char target[PATH_MAX];
    if (!strncmp(name, "libcuda.so", 10) && realpath(path, target))
        sscanf(file_name(target), "libcuda.so.%d", &program->driver_major);
    return 0;
}

static bool driver_runs_cuda_13(const struct program *program) {
    return program->driver_major <= 1 || program->driver_major >= FIRST_DRIVER_FOR_CUDA_13;
}

__attribute__((format(printf, 2, 3)))
static void *open_if_usable(const struct program *program, const char *format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof path) return NULL;
    if (strstr(file_name(path), ".so.13") && !driver_runs_cuda_13(program)) return NULL;
    return dlopen(path, RTLD_LAZY);
}

/* The program's own copy comes first: once an older one with the same name is loaded, it takes
 * that one's place, and a later `import torch` fails. */
static void *open_programs_own(const struct program *program, const int majors[2]) {
    void *library = program->cupti_path ? dlopen(program->cupti_path, RTLD_LAZY) : NULL;
    for (int choice = 0; choice < 2; choice++) {
        const char *wheel = majors[choice] == 12 ? "cuda_cupti" : "cu13";
        for (size_t at = 0; !library && at < program->site_count; at++)
            library = open_if_usable(program, "%s/nvidia/%s/lib/libcupti.so.%d",
                                     program->sites[at], wheel, majors[choice]);
    }
    /* A toolkit's runtime is in lib64, which may be a link to targets/<platform>/lib. */
    static const char *const folders[] = {"", "../extras/CUPTI/lib64/",
                                          "../../../extras/CUPTI/lib64/"};
    for (size_t at = 0; !library && program->runtime_folder && at < 3; at++)
        library = open_if_usable(program, "%s%slibcupti.so.%d", program->runtime_folder,
                                 folders[at], majors[0]);
    return library;
}

/* The copies that launch/gpu/cuda.py found, then wherever the dynamic linker looks. */
static void *open_installed(const struct program *program, const int majors[2]) {
    void *library = NULL;
    /* The program's major version first: CUPTI 13 knows no GPU before Turing. */
    for (int choice = 0; choice < 2; choice++) {
        for (const char *at = getenv("MPITRACE_INTERNAL_CUPTI"); !library && at && *at;) {
            int length = strcspn(at, ":");
            if (length > 2 && atoi(at + length - 2) == majors[choice])
                library = open_if_usable(program, "%.*s", length, at);
            at += length + (at[length] == ':');
        }
    }
    for (int choice = 0; !library && choice < 2; choice++)
        library = open_if_usable(program, "libcupti.so.%d", majors[choice]);
    return library;
}

static void *search(void) {
    struct program program = {0};
    dl_iterate_phdr(note_library, &program);
    bool prefer_12 = program.runtime_major == 12 || !driver_runs_cuda_13(&program);
    const int majors[2] = {prefer_12 ? 12 : 13, prefer_12 ? 13 : 12};
    void *library = open_programs_own(&program, majors);
    if (!library) library = open_installed(&program, majors);
    if (!library)
        journal_note(NOT_RECORDED "found no CUPTI that suits the driver; run `pip install "
                     "nvidia-cuda-cupti%s`, or set MPITRACE_CUPTI to the path of a libcupti.so",
                     prefer_12 ? "-cu12" : "");
    while (program.site_count) free(program.sites[--program.site_count]);
    free(program.runtime_folder);
    free(program.cupti_path);
    return library;
}

static void *open_chosen(const char *path) {
    void *library = dlopen(path, RTLD_LAZY);
    if (!library)
        journal_note(NOT_RECORDED "cannot load MPITRACE_CUPTI (%s); unset it, or set it to the "
                     "path of a libcupti.so", dlerror());
    return library;
}

bool cupti_load(void) {
    const char *chosen = getenv("MPITRACE_CUPTI"), *missing = NULL;
    void *library = chosen && *chosen ? open_chosen(chosen) : search();
    if (library) {
        struct link_map *loaded;
        cupti.path = dlinfo(library, RTLD_DI_LINKMAP, &loaded) == 0 ? loaded->l_name : "CUPTI";
#define FIND(name, ...) cupti.name = dlsym(library, "cupti" #name);
#define REQUIRE(name, ...) if (!cupti.name && !missing) missing = "cupti" #name;
        CUPTI_FUNCTIONS(FIND)
        CUPTI_OPTIONAL_FUNCTIONS(FIND)
        CUPTI_FUNCTIONS(REQUIRE)
    }
    if (missing)
        journal_note(NOT_RECORDED "%s lacks %s; set MPITRACE_CUPTI to the libcupti.so of CUDA "
                     "12.1 or later", cupti.path, missing);
    dlerror(); /* Our failed attempts are not for the program to find. */
    return library && !missing;
}
