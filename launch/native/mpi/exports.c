#include "mpi/exports.h"

#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "map.h"
#include "mpi/library.h"

struct dynamic_section {
    ElfW(Sym) *symbols;
    const char *strings;
    const ElfW(Rela) *relocations;
    size_t relocation_count;
    const uint32_t *hash;
};

static struct dynamic_section read_dynamic(const ElfW(Dyn) *entry, uintptr_t base) {
    struct dynamic_section section = {0};
    for (; entry->d_tag != DT_NULL; entry++) {
        /* glibc makes these addresses absolute, except in the vDSO. */
        void *address = (void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < base ? base : 0));
        if (entry->d_tag == DT_SYMTAB) section.symbols = address;
        if (entry->d_tag == DT_STRTAB) section.strings = address;
        if (entry->d_tag == DT_RELA) section.relocations = address;
        if (entry->d_tag == DT_HASH) section.hash = address;
        if (entry->d_tag == DT_RELASZ)
            section.relocation_count = entry->d_un.d_val / sizeof(ElfW(Rela));
    }
    return section;
}

static uintptr_t page_of(uintptr_t address) { return address & -(uintptr_t)getpagesize(); }

static void zero_read_only(uintptr_t *slot) {
    void *page = (void *)page_of((uintptr_t)slot);
    if (mprotect(page, getpagesize(), PROT_READ | PROT_WRITE) != 0) return;
    *slot = 0;
    mprotect(page, getpagesize(), PROT_READ);
}

/* Gives weak references to withdrawn functions the null that they would have had without us. */
static int unbind(struct dl_phdr_info *object, size_t size, void *withdrawn) {
    (void)size;
    struct dynamic_section section = {0};
    uintptr_t sealed_from = 0, sealed_to = 0;
    for (int at = 0; at < object->dlpi_phnum; at++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[at];
        uintptr_t address = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC)
            section = read_dynamic((void *)address, object->dlpi_addr);
        if (segment->p_type == PT_GNU_RELRO)
            sealed_from = page_of(address), sealed_to = page_of(address + segment->p_memsz);
    }
    for (size_t at = 0; at < section.relocation_count; at++) {
        const ElfW(Rela) *relocation = &section.relocations[at];
        if (!ELF64_R_SYM(relocation->r_info)) continue;
        const ElfW(Sym) *symbol = &section.symbols[ELF64_R_SYM(relocation->r_info)];
        if (ELF64_ST_BIND(symbol->st_info) != STB_WEAK || symbol->st_shndx != SHN_UNDEF) continue;
        uintptr_t address = object->dlpi_addr + relocation->r_offset, *slot = (void *)address;
        if (address % sizeof *slot || !map_find(withdrawn, *slot)) continue;
        if (sealed_from <= address && address < sealed_to) zero_read_only(slot);
        else *slot = 0;
    }
    return 0;
}

void withdraw_unbacked_exports(void) {
    extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));
    uintptr_t base = (uintptr_t)&__ehdr_start;
    struct dynamic_section ours = read_dynamic(_DYNAMIC, base);
    struct map withdrawn = {0};
    /* The build asks for the old hash table, whose second word counts the symbols, and keeps the
     * symbols off the pages of code. */
    for (uint32_t at = 0; at < ours.hash[1]; at++) {
        ElfW(Sym) *symbol = &ours.symbols[at];
        const char *name = ours.strings + symbol->st_name;
        if (!symbol->st_value || strncmp(name + (*name == 'P'), "MPI_", 4) || mpi_defines(name))
            continue;
        map_insert(&withdrawn, base + symbol->st_value);
        zero_read_only(&symbol->st_value); /* The loader passes over a symbol with no value. */
    }
    if (withdrawn.count) dl_iterate_phdr(unbind, &withdrawn);
    map_clear(&withdrawn);
}
