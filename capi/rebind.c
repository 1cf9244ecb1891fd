// Redirects calls that the loader binds to the C library, with the effect that defining the functions earlier in its
// search order would have had.
//
// An object calls another's function through a slot, which the loader fills from that other's symbol table. So the
// slots of the objects that are loaded get the new address, and the C library's symbols get it for those yet to come.
// No code is changed.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "process.h"

#if defined(__x86_64__)
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, ADDRESS_SLOT = R_X86_64_GLOB_DAT };
#elif defined(__aarch64__)
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, ADDRESS_SLOT = R_AARCH64_GLOB_DAT };
#endif

typedef const struct dl_phdr_info *object;

#define EACH_HEADER(h, o) for (const ElfW(Phdr) *h = (o)->dlpi_phdr; h < (o)->dlpi_phdr + (o)->dlpi_phnum; h++)

// dynamic returns the value of a tag in the dynamic section, or 0.
static uintptr_t dynamic(object o, ElfW(Sxword) tag) {
    EACH_HEADER(h, o)
        for (const ElfW(Dyn) *d = (const void *)(o->dlpi_addr + h->p_vaddr); h->p_type == PT_DYNAMIC && d->d_tag != DT_NULL; d++)
            if (d->d_tag == tag) return d->d_un.d_val;
    return 0;
}

// The loader has made the addresses in a dynamic section absolute, unless that section is read-only.
static void *table(object o, ElfW(Sxword) tag) {
    uintptr_t address = dynamic(o, tag);
    return (void *)(address && address < o->dlpi_addr ? o->dlpi_addr + address : address);
}

// protection_of returns what the loader has left a page with.
static int protection_of(object o, uintptr_t page, uintptr_t page_size) {
    int protection = PROT_READ;
    EACH_HEADER(h, o) {
        uintptr_t start = o->dlpi_addr + h->p_vaddr, end = start + h->p_memsz;
        if (page < (start & -page_size) || page >= end) continue;
        if (h->p_type == PT_GNU_RELRO && page + page_size <= end) return PROT_READ;
        if (h->p_type == PT_LOAD) protection |= (h->p_flags & PF_W ? PROT_WRITE : 0) | (h->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

static void store(object o, uintptr_t *word, uintptr_t value) {
    uintptr_t size = sysconf(_SC_PAGESIZE), page = (uintptr_t)word & -size;
    int protection = protection_of(o, page, size);
    bool read_only = !(protection & PROT_WRITE);
    if (*word == value || (read_only && mprotect((void *)page, size, protection | PROT_WRITE) != 0)) return;
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    if (read_only) mprotect((void *)page, size, protection);
}

struct rebinding {
    const struct binding *bindings;
    size_t count;
    uintptr_t libc; // where it is loaded
    size_t objects; // how many to visit
};

static void rebind_slots(object o, ElfW(Sxword) tag, ElfW(Sxword) size_tag, const struct rebinding *b) {
    const ElfW(Sym) *symbols = table(o, DT_SYMTAB);
    const char *names = table(o, DT_STRTAB);
    const ElfW(Rela) *r = table(o, tag);
    for (size_t left = dynamic(o, size_tag) / sizeof *r; left > 0; left--, r++) {
        if (ELF64_R_TYPE(r->r_info) != CALL_SLOT && ELF64_R_TYPE(r->r_info) != ADDRESS_SLOT) continue;
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(r->r_info)];
        for (size_t i = 0; symbol->st_shndx == SHN_UNDEF && i < b->count; i++)
            if (strcmp(names + symbol->st_name, b->bindings[i].name) == 0)
                store(o, (uintptr_t *)(o->dlpi_addr + r->r_offset), (uintptr_t)b->bindings[i].function);
    }
}

// rebind_symbol follows the name's chain in the GNU hash table, on which all its versions are.
static void rebind_symbol(object o, const struct binding *b) {
    const struct {
        uint32_t buckets, first_symbol, filter_words, filter_shift;
        ElfW(Addr) filter[];
    } *header = table(o, DT_GNU_HASH);
    if (!header) return;
    const uint32_t *buckets = (const uint32_t *)&header->filter[header->filter_words], *chain = buckets + header->buckets;
    ElfW(Sym) *symbols = table(o, DT_SYMTAB);
    const char *names = table(o, DT_STRTAB);
    uint32_t hash = 5381;
    for (const char *c = b->name; *c; c++) hash = 33 * hash + *c;
    for (uint32_t i = buckets[hash % header->buckets]; i != 0; i = chain[i - header->first_symbol] & 1 ? 0 : i + 1)
        if (strcmp(names + symbols[i].st_name, b->name) == 0) store(o, &symbols[i].st_value, (uintptr_t)b->function - o->dlpi_addr);
}

static int rebind_libc(struct dl_phdr_info *o, size_t size, void *rebinding) {
    struct rebinding *b = rebinding;
    (void)size;
    for (size_t i = 0; o->dlpi_addr == b->libc && i < b->count; i++) rebind_symbol(o, &b->bindings[i]);
    b->objects++;
    return 0;
}

static int rebind_object(struct dl_phdr_info *o, size_t size, void *rebinding) {
    struct rebinding *b = rebinding;
    (void)size;
    rebind_slots(o, DT_JMPREL, DT_PLTRELSZ, b);
    rebind_slots(o, DT_RELA, DT_RELASZ, b);
    return --b->objects == 0;
}

void farside_rebind(const struct binding *bindings, size_t count) {
    void *program = dlopen(NULL, RTLD_LAZY), *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *map;
    if (!program || !libc || dlinfo(libc, RTLD_DI_LINKMAP, &map) != 0) return;

    // A name that is found elsewhere first is this library's already, or stays whoever's it is, such as a sanitizer's.
    struct binding wanted[count];
    struct rebinding b = {wanted, 0, map->l_addr, 0};
    for (size_t i = 0; i < count; i++)
        if (dlsym(program, bindings[i].name) == dlsym(libc, bindings[i].name)) wanted[b.count++] = bindings[i];
    if (b.count > 0) dl_iterate_phdr(rebind_libc, &b);

    // An object that another thread is loading is listed before it is relocated, and must be left alone until then.
    // dlclose waits for that thread, so the objects that were counted above are complete after it.
    dlclose(libc);
    dlclose(program);
    if (b.count > 0) dl_iterate_phdr(rebind_object, &b);
}
