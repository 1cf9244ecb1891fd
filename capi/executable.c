// Where the executable's variables and constants are, and which build of which program it is.
#define _GNU_SOURCE
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "process.h"
#include "routine.h"

static struct executable image;

static uintptr_t page_down(uintptr_t a) { return a & -image.page; }
static uintptr_t page_up(uintptr_t a) { return page_down(a + image.page - 1); }

static void add_piece(struct piece p) {
    if (p.lo >= p.hi) return;
    if (image.count == COUNT(image.pieces)) {
        image.error = E2BIG;
        return;
    }
    image.pieces[image.count++] = p;
    if (p.protection & PROT_WRITE) {
        if (!image.lo) image.lo = p.lo;
        image.hi = p.hi;
    }
}

static void find_build_id(const char *notes, size_t size, size_t align) {
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);
        size_t name = at + sizeof *note, value = (name + note->n_namesz + align - 1) & -align;
        if (value + note->n_descsz > size) return;
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof "GNU" && memcmp(notes + name, "GNU", sizeof "GNU") == 0)
            image.build_id = notes + value, image.build_id_size = note->n_descsz;
        at = (value + note->n_descsz + align - 1) & -align;
    }
}

// survey sees the executable first, and stops there.
static int survey(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    const ElfW(Phdr) *first = info->dlpi_phdr, *end = first + info->dlpi_phnum;
    uintptr_t relro_lo = 0, relro_hi = 0;
    for (const ElfW(Phdr) *h = first; h < end; h++) {
        if (h->p_type == PT_NOTE) find_build_id((const char *)(info->dlpi_addr + h->p_vaddr), h->p_memsz, h->p_align == 8 ? 8 : 4);
        if (h->p_type != PT_GNU_RELRO) continue;
        relro_lo = page_down(info->dlpi_addr + h->p_vaddr);
        relro_hi = page_down(info->dlpi_addr + h->p_vaddr + h->p_memsz);
    }
    for (const ElfW(Phdr) *h = first; h < end; h++) {
        if (h->p_type != PT_LOAD) continue;
        uintptr_t start = info->dlpi_addr + h->p_vaddr;
        struct piece p = {page_down(start), page_up(start + h->p_memsz), page_up(start + h->p_filesz), PROT_READ};
        if (p.lo >= relro_lo && p.lo < relro_hi) { // the loader has made these pages read-only
            add_piece((struct piece){p.lo, relro_hi, relro_hi, PROT_READ});
            p.lo = relro_hi;
        }
        p.protection |= (h->p_flags & PF_W ? PROT_WRITE : 0) | (h->p_flags & PF_X ? PROT_EXEC : 0);
        add_piece(p);
    }
    return 1;
}

static void survey_once(void) {
    image.page = sysconf(_SC_PAGESIZE);
    dl_iterate_phdr(survey, NULL);
}

const struct executable *farside_executable(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, survey_once);
    return &image;
}

struct span farside_build_id(void) {
    const struct executable *e = farside_executable();
    return (struct span){(char *)e->build_id, e->build_id_size};
}

// It needs no survey of its own: shmem_init has made one, and before that nothing is symmetric.
bool farside_is_constant(const void *addr, size_t bytes) {
    uintptr_t at = (uintptr_t)addr;
    for (const struct piece *p = image.pieces; p < image.pieces + image.count; p++)
        if (at >= p->lo && at < p->hi) return !(p->protection & PROT_WRITE) && bytes <= p->hi - at;
    return false;
}
