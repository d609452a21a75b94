#include "mpi/exports.h"

#include <string.h>

#include "mpi/library.h"
#include "mpi/objects.h"

void withdraw_unbacked_exports(void) {
    struct object ours;
    if (!object_holding(withdraw_unbacked_exports, &ours)) return;
    size_t count = object_symbol_count(&ours), bytes = count * sizeof *ours.symbols;
    if (!object_unseal(&ours, ours.symbols, bytes)) return;
    struct map withdrawn = {0};
    for (size_t at = 0; at < count; at++) {
        ElfW(Sym) *symbol = &ours.symbols[at];
        const char *name = ours.strings + symbol->st_name;
        if (!symbol->st_value || strncmp(name + (*name == 'P'), "MPI_", 4) || mpi_defines(name))
            continue;
        map_insert(&withdrawn, ours.base + symbol->st_value);
        symbol->st_value = 0; /* The loader passes over a symbol with no value. */
    }
    object_seal(&ours, ours.symbols, bytes);
    /* Weak references get the null that they would have had without us. */
    objects_rebind(&withdrawn, WEAK_REFERENCES);
    map_clear(&withdrawn);
}
