// Shows the race checker what it cannot see from Go: where a C program calls from, and its own loads and stores.
//
// A call's site is found by unwinding the stack as the call enters Go, so that no routine pays for it in other runs.
//
// A load or store takes these steps.
//
//  1. Its hook (checked/hooks.c) looks its page up in the filter, and for private memory that is all.
//  2. It joins its thread's log. There it extends the last entry of the same instruction if it can, so that a loop over
//     an array makes one entry.
//  3. Every thread's log goes to Go when one is full, and before any thread's call enters Go. A rank's clock moves only
//     in such calls, so the accesses are judged at the time at which they were made. A thread that finds another
//     delivering waits for it, since its own call might otherwise overtake accesses that came before it.
#define _GNU_SOURCE
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>

#include "checker.h"
#include "process.h"
#include "routine.h"

bool farside_checking;

static bool checking(void) { return __atomic_load_n(&farside_checking, __ATOMIC_RELAXED); }

// Call sites.

enum { MOST_FRAMES = 16, MOST_LIBRARIES = 32 };

// The code of Farside's libraries and of MPI's, whose frames are not the program's. It is written before checking starts.
static struct code {
    uintptr_t lo, hi;
    bool ours;
} libraries[MOST_LIBRARIES];
static size_t library_count;

static bool starts_with(const char *text, const char *prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }

static int survey(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    const char *name = basename(info->dlpi_name);
    bool ours = starts_with(name, "libfarside");
    if (!ours && !starts_with(name, "libmpi")) return 0;
    for (const ElfW(Phdr) *h = info->dlpi_phdr; h < info->dlpi_phdr + info->dlpi_phnum; h++)
        if (h->p_type == PT_LOAD && h->p_flags & PF_X && library_count < MOST_LIBRARIES)
            libraries[library_count++] = (struct code){info->dlpi_addr + h->p_vaddr, info->dlpi_addr + h->p_vaddr + h->p_memsz, ours};
    return 0;
}

static const struct code *library_at(uintptr_t pc) {
    for (const struct code *c = libraries; c < libraries + library_count; c++)
        if (pc >= c->lo && pc < c->hi) return c;
    return NULL;
}

static THREAD_LOCAL struct caller caller;

// find_caller leaves the last one in place if it cannot get out of the libraries, as in a callback from within a call.
static void find_caller(void) {
    void *frames[MOST_FRAMES];
    struct caller found = {0};
    memset(caller.kept, 0, sizeof caller.kept);
    // Unwinding is slow, and the program is rarely far.
    for (int depth = MOST_FRAMES / 2, i = 0; depth <= MOST_FRAMES; depth *= 2) {
        int count = backtrace(frames, depth);
        for (; i < count; i++) {
            const struct code *library = library_at(found.pc = (uintptr_t)frames[i]);
            if (!library) {
                caller = found;
                return;
            }
            if (library->ours) found.entry = found.pc;
        }
    }
}

void farside_name_caller(const char *routine) { caller.routine = routine; }
void farside_keep(int i, uintptr_t addr, size_t bytes, bool written) { caller.kept[i] = (struct kept){addr, bytes, written}; }
struct caller farside_caller(void) { return caller; }

static int holds(struct dl_phdr_info *info, size_t size, void *wanted) {
    (void)size;
    struct object *o = wanted;
    for (const ElfW(Phdr) *h = info->dlpi_phdr; h < info->dlpi_phdr + info->dlpi_phnum; h++) {
        if (h->p_type == PT_LOAD && o->bias - (info->dlpi_addr + h->p_vaddr) < h->p_memsz) {
            *o = (struct object){info->dlpi_name, info->dlpi_addr};
            return 1;
        }
    }
    return 0;
}

struct object farside_object_at(uintptr_t addr) {
    struct object o = {NULL, addr};
    dl_iterate_phdr(holds, &o);
    return o;
}

// Loads and stores.

enum { LOG_ENTRIES = 512, LATEST_BITS = 7 };

// A log is never freed. When its thread ends, another may take it over, entries and all.
struct log {
    struct log *next;
    bool owned;
    bool busy; // a lock on the rest
    unsigned count;
    uint16_t latest[1 << LATEST_BITS]; // by a hash of the pc: where its last entry may be
    struct access entries[LOG_ENTRIES];
};

static uint8_t filter[FILTER_PAGES];
static struct log *logs;
static pthread_key_t log_key;
static pthread_mutex_t delivery = PTHREAD_MUTEX_INITIALIZER;
static THREAD_LOCAL struct log *own_log;
static THREAD_LOCAL bool delivering, logging;

static bool try_lock(bool *lock) { return !__atomic_exchange_n(lock, true, __ATOMIC_ACQUIRE); }
static void unlock(bool *lock) { __atomic_store_n(lock, false, __ATOMIC_RELEASE); }

void farside_watch(uintptr_t addr, size_t bytes) {
    if (bytes == 0) return;
    uintptr_t first = addr >> FILTER_PAGE_BITS, last = (addr + bytes - 1) >> FILTER_PAGE_BITS;
    for (uintptr_t page = first; page <= last && page - first < FILTER_PAGES; page++)
        __atomic_store_n(&filter[page % FILTER_PAGES], 1, __ATOMIC_RELAXED);
}

static void disown(void *log) {
    own_log = NULL;
    unlock(&((struct log *)log)->owned);
}

// take_log may run in a signal handler, and so does without malloc.
static struct log *take_log(void) {
    struct log *log = __atomic_load_n(&logs, __ATOMIC_ACQUIRE);
    while (log && !try_lock(&log->owned)) log = log->next;
    if (!log) {
        if ((log = mmap(NULL, sizeof *log, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) == MAP_FAILED) return NULL;
        log->owned = true;
        while (!__atomic_compare_exchange_n(&logs, &log->next, log, true, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) continue;
    }
    pthread_setspecific(log_key, log);
    return own_log = log;
}

static void deliver(void) {
    static struct access batch[LOG_ENTRIES]; // under delivery
    struct log *log = __atomic_load_n(&logs, __ATOMIC_ACQUIRE);
    if (!log) return;
    int error = errno; // the program may be about to read it
    delivering = true;
    pthread_mutex_lock(&delivery);
    for (; log; log = log->next) {
        while (!try_lock(&log->busy)) sched_yield();
        unsigned count = log->count;
        memcpy(batch, log->entries, count * sizeof *batch);
        log->count = 0;
        unlock(&log->busy);
        if (count != 0) farside_go_check_accesses(batch, count);
    }
    pthread_mutex_unlock(&delivery);
    delivering = false;
    errno = error;
}

// The program's handlers run on the signal stack (signals.c), from which Go cannot be called.
static bool in_signal_handler(void) {
    stack_t stack;
    return sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_ONSTACK;
}

// append reports whether the log is full. A full one loses the access, which can only hide a race.
static bool append(struct log *log, struct access a) {
    uint16_t *latest = &log->latest[(uint32_t)(a.pc + a.write) * UINT32_C(0x9e3779b1) >> (32 - LATEST_BITS)];
    struct access *e = &log->entries[*latest];
    if (*latest < log->count && e->pc == a.pc && e->write == a.write && a.lo <= e->hi && a.hi >= e->lo) {
        if (a.lo < e->lo) e->lo = a.lo;
        if (a.hi > e->hi) e->hi = a.hi;
    } else if (log->count < LOG_ENTRIES) {
        log->entries[*latest = log->count++] = a;
    }
    return log->count == LOG_ENTRIES;
}

static void log_access(uintptr_t addr, size_t bytes, bool write, uintptr_t pc) {
    if (!checking() || delivering || logging) return; // the last two in a signal handler
    logging = true;
    struct log *log = own_log ? own_log : take_log();
    bool full = false;
    if (log) {
        while (!try_lock(&log->busy)) sched_yield();
        full = append(log, (struct access){addr, addr + bytes, pc, write});
        unlock(&log->busy);
    }
    logging = false;
    if (full && !in_signal_handler()) deliver();
}

void farside_saw(const volatile void *addr, size_t bytes) {
    if (checking()) farside_go_check_saw((uintptr_t)addr, bytes);
}

static void saw_atomically(const volatile void *addr, size_t bytes) {
    int error = errno;
    if (checking() && !in_signal_handler()) farside_saw(addr, bytes);
    errno = error;
}

struct check_hooks FARSIDE_HOOKS = {filter, log_access, saw_atomically};

void farside_fill_hooks(struct check_hooks *hooks) {
    hooks->access = log_access, hooks->saw = saw_atomically;
    __atomic_store_n(&hooks->filter, filter, __ATOMIC_RELEASE);
}

void farside_entering(void) {
    if (delivering) return;
    deliver();
    find_caller();
}

void farside_stop_checking(void) { __atomic_store_n(&farside_checking, false, __ATOMIC_RELAXED); }

static void prepare(void) {
    dl_iterate_phdr(survey, NULL);
    pthread_key_create(&log_key, disown);
    pthread_atfork(NULL, NULL, farside_stop_checking); // a child has no Go to call
    void *frame;
    backtrace(&frame, 1); // which loads the unwinder
}

void farside_start_checking(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    __atomic_store_n(&farside_checking, true, __ATOMIC_RELEASE);
}
