// The stack on which a thread that calls into Go runs signal handlers. Go's own would have 32 KiB.
//
// A thread keeps a signal stack that the program gave it, unless that is smaller than ours and signals.c has moved some
// handler onto signal stacks: the program did not size it for that handler. sigaltstack then still reports the program's.
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "process.h"

// Only the pages that a handler touches take memory. The guard is a multiple of every page size.
enum { STACK_SIZE = 1 << 20, GUARD_SIZE = 64 << 10 };

static bool handlers_moved;
static pthread_key_t at_thread_exit;
static bool have_key;

static THREAD_LOCAL struct {
    bool needed;
    char *ours;        // or NULL, until it is first used
    stack_t displaced; // what the program thinks is in force, while ours is
} thread;

static int kernel_sigaltstack(const stack_t *stack, stack_t *old) { return syscall(SYS_sigaltstack, stack, old); }

static bool is_ours(const stack_t *s) { return thread.ours && s->ss_sp == thread.ours && !(s->ss_flags & SS_DISABLE); }

static void release(void *unused) {
    (void)unused;
    stack_t now;
    if (kernel_sigaltstack(NULL, &now) != 0 || (is_ours(&now) && kernel_sigaltstack(&thread.displaced, NULL) != 0)) return;
    munmap(thread.ours - GUARD_SIZE, GUARD_SIZE + STACK_SIZE);
    thread.ours = NULL;
    thread.needed = false;
}

static void make_key(void) { have_key = pthread_key_create(&at_thread_exit, release) == 0; }

static bool allocate(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char *low = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (low == MAP_FAILED) return false;
    mprotect(low, GUARD_SIZE, PROT_NONE);
    thread.ours = low + GUARD_SIZE;
    pthread_once(&once, make_key);
    if (have_key) pthread_setspecific(at_thread_exit, thread.ours);
    return true;
}

// fit puts our stack in force, if the rule above asks for that.
static void fit(void) {
    stack_t now;
    if (kernel_sigaltstack(NULL, &now) != 0 || now.ss_flags & SS_ONSTACK) return;
    bool wanted = now.ss_flags & SS_DISABLE ? thread.needed : now.ss_size < STACK_SIZE && __atomic_load_n(&handlers_moved, __ATOMIC_RELAXED);
    if (!wanted || !(thread.ours || allocate())) return;
    thread.displaced = now;
    kernel_sigaltstack(&(stack_t){.ss_sp = thread.ours, .ss_size = STACK_SIZE}, NULL);
}

void farside_need_signal_stack(void) {
    thread.needed = true;
    fit();
}

void farside_handler_moved(void) {
    __atomic_store_n(&handlers_moved, true, __ATOMIC_RELAXED);
    fit();
}

int farside_sigaltstack(const stack_t *stack, stack_t *old) {
    if (kernel_sigaltstack(stack, old) != 0) return -1;
    if (old && is_ours(old) && !(thread.displaced.ss_flags & SS_DISABLE))
        *old = (stack_t){.ss_sp = thread.displaced.ss_sp, .ss_size = thread.displaced.ss_size, .ss_flags = old->ss_flags};
    if (stack) fit();
    return 0;
}
