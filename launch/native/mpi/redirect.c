#include "mpi/redirect.h"

#include <string.h>

#include "mpi/library.h"
#include "mpi/objects.h"
#include "options.h"
#include "spool/journal.h"
#include "spool/shield.h"

/* From each wrapper to the library's function. Complete before any symbol changes. */
static struct map originals;
static bool published;

void *redirected_from(const void *wrapper) {
    if (!__atomic_load_n(&published, __ATOMIC_ACQUIRE)) return NULL;
    const uint64_t *original = map_find(&originals, (uintptr_t)wrapper);
    return original ? (void *)*original : NULL;
}

static void find_originals(const struct object *ours, const struct object *library) {
    for (size_t at = 0, count = object_symbol_count(ours); at < count; at++) {
        const ElfW(Sym) *wrapper = &ours->symbols[at];
        const char *name = ours->strings + wrapper->st_name;
        if (!wrapper->st_value || strncmp(name, "PMPI_", 5) || !object_function(library, name))
            continue;
        /* A tool that stands between us and the library would call us back for ever. */
        void *real = mpi_symbol(name);
        if (!object_holds(library, real)) continue;
        uint64_t *original = map_insert(&originals, ours->base + wrapper->st_value);
        if (original) *original = (uintptr_t)real;
    }
    __atomic_store_n(&published, true, __ATOMIC_RELEASE);
}

/* Both names lead to our PMPI_ entry, which passes by other tools as the untraced call would. */
static void redirect(const struct object *ours, const struct object *library, struct map *moved) {
    for (size_t at = 0, count = object_symbol_count(ours); at < count; at++) {
        uintptr_t wrapper = ours->base + ours->symbols[at].st_value;
        if (!map_find(&originals, wrapper)) continue;
        for (int plain = 0; plain < 2; plain++) {
            const char *name = ours->strings + ours->symbols[at].st_name + plain;
            ElfW(Sym) *symbol = object_function(library, name);
            uint64_t *target = symbol ? map_insert(moved, library->base + symbol->st_value) : NULL;
            if (!target) continue;
            *target = wrapper;
            __atomic_store_n(&symbol->st_value, wrapper - library->base, __ATOMIC_RELAXED);
        }
    }
}

void redirect_library_symbols(void) {
    SHIELDED;
    static bool tried;
    struct object ours, library;
    if (!options()->mpi || __atomic_exchange_n(&tried, true, __ATOMIC_RELAXED)) return;
    /* By a function that tools leave alone. */
    if (!object_holding(mpi_symbol("PMPI_Comm_test_inter"), &library) ||
        !object_holding(redirect_library_symbols, &ours))
        return;
    size_t bytes = object_symbol_count(&library) * sizeof *library.symbols;
    if (!object_unseal(&library, library.symbols, bytes)) {
        journal_note("the MPI library's symbols could not be changed, so calls through dlsym or "
                     "under RTLD_DEEPBIND, if any, are missing");
        return;
    }
    struct map moved = {0};
    find_originals(&ours, &library);
    redirect(&ours, &library, &moved);
    object_seal(&library, library.symbols, bytes);
    objects_rebind(&moved, ALL_REFERENCES);
    map_clear(&moved);
}

/* Where MPI is there from the start, even MPI_Init may be looked up in it. */
__attribute__((constructor)) static void redirect_early(void) {
    if (function_of_others("PMPI_Comm_test_inter")) redirect_library_symbols();
}
