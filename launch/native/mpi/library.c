#include "mpi/library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/objects.h"
#include "mpi/redirect.h"
#include "spool/journal.h"

struct mpi_library mpi;

/* The loaded object in which MPI was last found. */
static void *found_in;

static void *defined_by_others(void *object, const char *name) {
    void *symbol = dlsym(object, name);
    if (!symbol) dlerror(); /* The program must not find our failure there. */
    return is_in_recorder(symbol) ? redirected_from(symbol) : symbol;
}

struct nth_object {
    int left;
    char *path;
};

static int copy_path(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    struct nth_object *wanted = data;
    if (wanted->left-- > 0) return 0;
    wanted->path = strdup(object->dlpi_name);
    return 1;
}

/* mpi4py loads MPI late and privately, where RTLD_NEXT does not look. */
static void *search_private_objects(const char *name) {
    /* One object per pass, since dlopen inside dl_iterate_phdr can deadlock. Object 0 is the
     * program, which RTLD_NEXT has dealt with. */
    for (int index = 1;; index++) {
        struct nth_object nth = {.left = index};
        dl_iterate_phdr(copy_path, &nth);
        if (!nth.path) return NULL;
        void *object = dlopen(nth.path, RTLD_LAZY | RTLD_NOLOAD);
        free(nth.path);
        if (!object) {
            dlerror();
            continue;
        }
        void *symbol = defined_by_others(object, name);
        if (symbol) {
            __atomic_store_n(&found_in, object, __ATOMIC_RELEASE);
            return symbol;
        }
        dlclose(object);
    }
}

static void *known_symbol(const char *name) {
    /* The next in line may be another PMPI tool, which must see the call too. */
    void *symbol = defined_by_others(RTLD_NEXT, name);
    void *object = __atomic_load_n(&found_in, __ATOMIC_ACQUIRE);
    return symbol || !object ? symbol : defined_by_others(object, name);
}

void *mpi_symbol(const char *name) { return known_symbol(name) ?: search_private_objects(name); }

bool mpi_defines(const char *name) { return known_symbol(name); }

/* A program that names one of Open MPI's objects holds the copy that counts. */
static word open_mpi_object(const char *name) {
    return (word)(defined_by_others(RTLD_DEFAULT, name) ?: known_symbol(name));
}

static bool choose_family(void) {
    int major = -1, minor;
    /* MPICH 5 has this function outside the standard ABI too, where it answers -1. */
    int (*abi_version)(int *, int *) = known_symbol("PMPI_Abi_get_version");
    if (abi_version && abi_version(&major, &minor) == 0 && major > 0) {
        mpi.is = FAMILY_STANDARD_ABI;
    } else if (mpi_defines("ompi_mpi_comm_world")) {
        mpi.is = FAMILY_OPEN_MPI;
        mpi.is.comm_world = open_mpi_object("ompi_mpi_comm_world");
        mpi.is.comm_self = open_mpi_object("ompi_mpi_comm_self");
        mpi.is.comm_null = open_mpi_object("ompi_mpi_comm_null");
        mpi.is.byte = open_mpi_object("ompi_mpi_byte");
        mpi.is.datatype_null = open_mpi_object("ompi_mpi_datatype_null");
    } else if (mpi_defines("MPIR_Dup_fn")) { /* The MPICH ABI's mpi.h names it as MPI_DUP_FN. */
        mpi.is = FAMILY_MPICH;
    }
    return mpi.is.name;
}

static void note_version(void) {
    int (*library_version)(char *, int *) = known_symbol("PMPI_Get_library_version");
    int length;
    char *version = calloc(8192 + 1, 1); /* The largest MPI_MAX_LIBRARY_VERSION_STRING. */
    if (version && library_version && library_version(version, &length) == 0) {
        version[strcspn(version, ",\n")] = 0;
        journal_setting("mpi", version);
    }
    free(version);
}

bool mpi_identify(void) {
    bool known = (mpi.comm_rank = mpi_symbol("PMPI_Comm_rank")) &&
                 (mpi.comm_size = known_symbol("PMPI_Comm_size")) &&
                 (mpi.comm_test_inter = known_symbol("PMPI_Comm_test_inter")) &&
                 (mpi.comm_group = known_symbol("PMPI_Comm_group")) &&
                 (mpi.comm_remote_group = known_symbol("PMPI_Comm_remote_group")) &&
                 (mpi.group_size = known_symbol("PMPI_Group_size")) &&
                 (mpi.group_translate_ranks = known_symbol("PMPI_Group_translate_ranks")) &&
                 (mpi.group_free = known_symbol("PMPI_Group_free")) &&
                 /* The standard ABI has only the _c forms, and MPI 3 only the _x forms. */
                 (mpi.type_size = known_symbol("PMPI_Type_size_c")
                                      ?: known_symbol("PMPI_Type_size_x")) &&
                 (mpi.get_elements = known_symbol("PMPI_Get_elements_c")
                                         ?: known_symbol("PMPI_Get_elements_x")) &&
                 (mpi.test_cancelled = known_symbol("PMPI_Test_cancelled")) &&
                 (mpi.query_thread = known_symbol("PMPI_Query_thread")) && choose_family();
    if (known) note_version();
    else
        journal_note("this MPI is not of the MPICH, Open MPI or standard ABI, so its calls have "
                     "only names and times");
    return known;
}
