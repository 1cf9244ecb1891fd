// Makes the executable's global and static variables shareable, by moving their pages onto a memfd.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "routine.h"

enum { MAX_PIECES = 16 };

// A piece is whole pages of one of the executable's segments.
struct piece {
    uintptr_t lo, hi;
    uintptr_t zero_from; // the pages from here on began as zeros
    int protection;
};

static struct {
    struct piece pieces[MAX_PIECES];
    int count;
    uintptr_t page;
    uintptr_t lo, hi; // from the first variable to the last; lo is offset 0 of the memfd
    int fd, error;
} image = {.fd = -1};

static uintptr_t page_down(uintptr_t a) { return a & -image.page; }
static uintptr_t page_up(uintptr_t a) { return page_down(a + image.page - 1); }

static void add_piece(struct piece p) {
    if (p.lo >= p.hi) return;
    if (image.count == MAX_PIECES) {
        image.error = E2BIG;
        return;
    }
    image.pieces[image.count++] = p;
    if (p.protection & PROT_WRITE) {
        if (!image.lo) image.lo = p.lo;
        image.hi = p.hi;
    }
}

// survey sees the executable first, and stops there.
static int survey(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    const ElfW(Phdr) *first = info->dlpi_phdr, *end = first + info->dlpi_phnum;
    uintptr_t relro_lo = 0, relro_hi = 0;
    for (const ElfW(Phdr) *h = first; h < end; h++) {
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

// The raw system calls keep sanitizers from objecting to the padding between variables.
static bool transfer(long call, int fd, uintptr_t addr, size_t bytes, off_t offset) {
    while (bytes > 0) {
        long n = syscall(call, fd, addr, bytes, offset);
        if (n < 0 && errno == EINTR) continue;
        if (n <= 0) return false;
        addr += n, offset += n, bytes -= n;
    }
    return true;
}

static bool is_zero(uintptr_t page) {
    for (const uint64_t *word = (void *)page; (uintptr_t)word < page + image.page; word++)
        if (*word) return false;
    return true;
}

// save copies a piece to the memfd. Zero pages stay holes, and the page map finds most without touching them,
// so that a large array costs no time or memory until it is used.
static bool save(const struct piece *p, int fd, int pagemap) {
    enum { BATCH = 512 };
    const uint64_t present_or_swapped = UINT64_C(3) << 62;
    uint64_t entries[BATCH];
    for (uintptr_t at = p->lo; at < p->hi;) {
        bool known = pagemap >= 0 && transfer(SYS_pread64, pagemap, (uintptr_t)entries, sizeof entries, at / image.page * sizeof *entries);
        for (int i = 0; i < BATCH && at < p->hi; i++, at += image.page) {
            bool untouched = known && at >= p->zero_from && !(entries[i] & present_or_swapped);
            if (!untouched && !is_zero(at) && !transfer(SYS_pwrite64, fd, at, image.page, at - image.lo)) return false;
        }
    }
    return true;
}

static bool moves(const struct piece *p) { return p->lo >= image.lo && p->hi <= image.hi; }

static bool move_pieces(int fd) {
    int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    bool ok = true;
    for (const struct piece *p = image.pieces; ok && p < image.pieces + image.count; p++) {
        if (!moves(p)) continue;
        ok = save(p, fd, pagemap) &&
             mmap((void *)p->lo, p->hi - p->lo, p->protection, MAP_SHARED | MAP_FIXED, fd, p->lo - image.lo) != MAP_FAILED;
    }
    if (!ok) image.error = errno;
    if (pagemap >= 0) close(pagemap);
    return ok;
}

// A forked child must not share the variables. Their copy is made before the fork, so that it misses what the parent
// writes next.
static __thread char *snapshot;

static void take_snapshot(void) {
    snapshot = MAP_FAILED;
    if (image.fd < 0) return;
    snapshot = mmap(NULL, image.hi - image.lo, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (snapshot == MAP_FAILED) return;
    off_t data, hole = 0;
    while ((data = lseek(image.fd, hole, SEEK_DATA)) >= 0 && (hole = lseek(image.fd, data, SEEK_HOLE)) >= 0)
        if (!transfer(SYS_pread64, image.fd, (uintptr_t)snapshot + data, hole - data, data)) break;
    if (data < 0 && errno == ENXIO) return; // the end of the data
    munmap(snapshot, image.hi - image.lo);
    snapshot = MAP_FAILED;
}

static void drop_snapshot(void) {
    if (snapshot != MAP_FAILED) munmap(snapshot, image.hi - image.lo);
}

static void use_snapshot(void) {
    static const char complaint[] = "farside: fork: the child cannot get its own copy of the program's variables\n";
    if (image.fd < 0) return;
    for (const struct piece *p = image.pieces; p < image.pieces + image.count; p++) {
        if (!moves(p)) continue;
        size_t bytes = p->hi - p->lo;
        if (snapshot == MAP_FAILED ||
            mremap(snapshot + (p->lo - image.lo), bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)p->lo) == MAP_FAILED ||
            mprotect((void *)p->lo, bytes, p->protection) != 0) {
            syscall(SYS_write, STDERR_FILENO, complaint, sizeof complaint - 1);
            _exit(1);
        }
    }
    drop_snapshot();
    close(image.fd);
    image.fd = -1;
}

// A write during the move would be lost, so it happens at load time, before the program's threads and Go's exist.
__attribute__((constructor(101))) static void move_globals(void) {
    image.page = sysconf(_SC_PAGESIZE);
    dl_iterate_phdr(survey, NULL);
    if (image.error || image.lo == image.hi) return;
    int fd = memfd_create("farside-globals", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, image.hi - image.lo) != 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        image.error = errno;
    else if (move_pieces(fd))
        image.error = pthread_atfork(take_snapshot, drop_snapshot, use_snapshot);
    image.fd = fd;
}

int farside_share_globals(struct span *globals) {
    *globals = (struct span){(char *)image.lo, image.hi - image.lo};
    errno = image.error;
    return image.error ? -1 : image.fd;
}

bool farside_is_constant(const void *addr, size_t bytes) {
    uintptr_t at = (uintptr_t)addr;
    for (const struct piece *p = image.pieces; p < image.pieces + image.count; p++)
        if (at >= p->lo && at < p->hi) return !(p->protection & PROT_WRITE) && bytes <= p->hi - at;
    return false;
}
