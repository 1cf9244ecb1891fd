// Makes the executable's global and static variables shareable, by moving their pages onto a memfd.
//
// A move copies the pages and then maps the copy over them, so a write in between would be lost. Nobody can write only
// while the program is being loaded: main has not run, so no device, asynchronous read or other process has been given
// an address, and this is the one thread, with its signals blocked. A library's constructor may have started a thread
// even then, and after dlopen nothing is known. In those cases, and whenever the memfd cannot be had, the variables
// stay where they are, and other PEs reach them by messages.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "process.h"
#include "routine.h"

static const struct executable *image;

static struct {
    bool moved;       // some pages, at least, are shared
    int fd;           // offset 0 is image->lo
    struct stat file; // by which to tell that fd is still the memfd
    const char *obstacle;
} globals = {.fd = -1, .obstacle = "shmem_init was called while the program was being loaded"};

// have_memfd is false once the program has closed descriptors that it did not open, as daemons do.
static bool have_memfd(void) {
    struct stat now;
    return globals.fd >= 0 && fstat(globals.fd, &now) == 0 && now.st_dev == globals.file.st_dev && now.st_ino == globals.file.st_ino;
}

// The raw system calls here keep sanitizers from objecting to the padding between variables, and from writing to
// variables of their own in the middle of a move.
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
    for (const uint64_t *word = (void *)page; (uintptr_t)word < page + image->page; word++)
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
        bool known = pagemap >= 0 && transfer(SYS_pread64, pagemap, (uintptr_t)entries, sizeof entries, at / image->page * sizeof *entries);
        for (int i = 0; i < BATCH && at < p->hi; i++, at += image->page) {
            bool untouched = known && at >= p->zero_from && !(entries[i] & present_or_swapped);
            if (!untouched && !is_zero(at) && !transfer(SYS_pwrite64, fd, at, image->page, at - image->lo)) return false;
        }
    }
    return true;
}

static bool moves(const struct piece *p) { return p->lo >= image->lo && p->hi <= image->hi; }

#define EACH_MOVING_PIECE(p) \
    for (const struct piece *p = image->pieces; p < image->pieces + image->count; p++) if (moves(p))

static bool move_pieces(int fd) {
    int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    bool ok = true;
    EACH_MOVING_PIECE(p) ok = ok && save(p, fd, pagemap);
    globals.moved = ok;
    EACH_MOVING_PIECE(p) ok = ok && syscall(SYS_mmap, p->lo, p->hi - p->lo, p->protection, MAP_SHARED | MAP_FIXED, fd, p->lo - image->lo) != -1;
    if (pagemap >= 0) close(pagemap);
    return ok;
}

// A forked child must not share the variables. Their copy is made before the fork, so that it misses what the parent
// writes next.
static __thread char *snapshot;

// copy_from_memfd skips the holes, which reading through the mapping would fill.
static bool copy_from_memfd(void) {
    off_t data, hole = 0;
    while ((data = lseek(globals.fd, hole, SEEK_DATA)) >= 0 && (hole = lseek(globals.fd, data, SEEK_HOLE)) >= 0)
        if (!transfer(SYS_pread64, globals.fd, (uintptr_t)snapshot + data, hole - data, data)) return false;
    return data < 0 && errno == ENXIO; // the end of the data
}

static void copy_from_mapping(void) {
    EACH_MOVING_PIECE(p)
        for (const volatile uint64_t *word = (void *)p->lo; (uintptr_t)word < p->hi; word++)
            if (*word) *(uint64_t *)(snapshot + ((uintptr_t)word - image->lo)) = *word;
}

static void take_snapshot(void) {
    snapshot = MAP_FAILED;
    if (!globals.moved) return;
    snapshot = mmap(NULL, image->hi - image->lo, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (snapshot != MAP_FAILED && !(have_memfd() && copy_from_memfd())) copy_from_mapping();
}

static void drop_snapshot(void) {
    if (snapshot != MAP_FAILED) munmap(snapshot, image->hi - image->lo);
}

static void use_snapshot(void) {
    static const char complaint[] = "farside: fork: the child cannot get its own copy of the program's variables\n";
    if (!globals.moved) return;
    EACH_MOVING_PIECE(p) {
        size_t bytes = p->hi - p->lo;
        if (snapshot == MAP_FAILED ||
            mremap(snapshot + (p->lo - image->lo), bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)p->lo) == MAP_FAILED ||
            mprotect((void *)p->lo, bytes, p->protection) != 0) {
            syscall(SYS_write, STDERR_FILENO, complaint, sizeof complaint - 1);
            _exit(1);
        }
    }
    drop_snapshot();
    if (have_memfd()) close(globals.fd);
    globals.moved = false;
    globals.fd = -1;
    globals.obstacle = "this process was forked from the one that loaded the library";
}

// The library looks for this name of its own. While the constructors of a dlopen run, the objects that it has loaded
// are not yet among those that the program searches, even with RTLD_GLOBAL.
const char farside_loaded_with_program;

static bool loaded_with_program(void) {
    void *program = dlopen(NULL, RTLD_LAZY);
    bool found = program && dlsym(program, "farside_loaded_with_program");
    if (program) dlclose(program);
    dlerror(); // the program would take a failure for its own
    return found;
}

// A directory has two links, and one more for each directory in it.
static bool only_thread(void) {
    struct stat tasks;
    return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3;
}

// create_memfd stays clear of the standard descriptors, in case the program was started with one of them closed.
static int create_memfd(void) {
    int first = memfd_create("farside-globals", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (first < 0) return -1;
    int fd = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(first);
    if (fd < 0) return -1;
    if (ftruncate(fd, image->hi - image->lo) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
        fstat(fd, &globals.file) == 0)
        return fd;
    close(fd);
    return -1;
}

// move returns NULL, or why the variables are not in a memfd.
static const char *move(void) {
    struct rlimit file_size;
    if (!loaded_with_program()) return "the library was opened with dlopen";
    if (!only_thread()) return "another library had started a thread before this one was loaded";
    image = farside_executable();
    if (image->error || image->lo == image->hi) return "the executable has no variables to share";
    if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && image->hi - image->lo > file_size.rlim_cur)
        return "they are larger than ulimit -f, which also bounds shared memory";
    int fd = pthread_atfork(take_snapshot, drop_snapshot, use_snapshot) == 0 ? create_memfd() : -1;
    if (fd < 0) return "the kernel gave no memfd for them";
    if (!move_pieces(fd)) {
        close(fd);
        return "there was no memory to move them";
    }
    globals.fd = fd;
    return NULL;
}

__attribute__((constructor)) static void move_globals(void) {
    if (farside_runtime_started()) return;
    sigset_t all, mask;
    int program_errno = errno;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    globals.obstacle = move();
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    errno = program_errno;
}

struct globals farside_globals(void) {
    const struct executable *e = farside_executable();
    struct globals g = {{(char *)e->lo, e->hi - e->lo}, globals.fd, globals.obstacle, e->error};
    if (g.fd >= 0 && !have_memfd()) g.fd = -1, g.obstacle = "the program has closed the library's descriptor";
    return g;
}
