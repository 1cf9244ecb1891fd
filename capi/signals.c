// Keeps the program's signal handlers its own, and off goroutines' stacks.
//
// A thread inside the library may be on a goroutine's stack, which has no room for a handler. So every handler must
// have SA_ONSTACK. Those that exist when Go starts get it then. For later ones, this file replaces each of the
// C library's functions that sets a handler: inside the C library they call sigaction directly, not the one here.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#include "process.h"

typedef int sigaction_function(int, const struct sigaction *, struct sigaction *);

// libc_sigaction is under a name that the library does not replace. A library that comes between this one and the
// C library may want to see the calls, so next_sigaction is its function, if there is one. No lookup happens later,
// as a handler may call these functions.
extern sigaction_function libc_sigaction __asm__("__sigaction");
static sigaction_function *next_sigaction = libc_sigaction;

static int safe_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    if (!action || !has_handler(action) || action->sa_flags & SA_ONSTACK) return next_sigaction(number, action, old);
    struct sigaction safe = *action;
    safe.sa_flags |= SA_ONSTACK;
    farside_handler_moved();
    return next_sigaction(number, &safe, old);
}

__attribute__((constructor)) static void find_next_sigaction(void) {
    sigaction_function *next = dlsym(RTLD_NEXT, "sigaction");
    // There is none if the C library came first, and it is this library's own if rebind.c has run already.
    if (next && next != safe_sigaction) next_sigaction = next;
    dlerror(); // the program would take a failure for its own
}

static sighandler_t install(int number, sighandler_t handler, int flags) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old;
    if (handler == SIG_ERR) return errno = EINVAL, SIG_ERR;
    return safe_sigaction(number, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

// siginterrupt also decides what later calls of signal do.
static bool interrupts[NSIG];

static int safe_siginterrupt(int number, int interrupt) {
    struct sigaction action;
    if (safe_sigaction(number, NULL, &action) != 0) return -1;
    __atomic_store_n(&interrupts[number], interrupt != 0, __ATOMIC_RELAXED);
    action.sa_flags = interrupt ? action.sa_flags & ~SA_RESTART : action.sa_flags | SA_RESTART;
    return safe_sigaction(number, &action, NULL);
}

static sighandler_t safe_bsd_signal(int number, sighandler_t handler) {
    bool interrupt = (unsigned)number < NSIG && __atomic_load_n(&interrupts[number], __ATOMIC_RELAXED);
    return install(number, handler, interrupt ? 0 : SA_RESTART);
}

// This is also what signal means to a program that is compiled as strict ISO C.
static sighandler_t safe_sysv_signal(int number, sighandler_t handler) { return install(number, handler, SA_RESETHAND | SA_NODEFER); }

static sighandler_t safe_sigset(int number, sighandler_t disposition) {
    sigset_t one, before;
    struct sigaction old;
    sigemptyset(&one);
    if (sigaddset(&one, number) != 0 || safe_sigaction(number, NULL, &old) != 0) return SIG_ERR;
    if (disposition != SIG_HOLD && (old.sa_handler = install(number, disposition, 0)) == SIG_ERR) return SIG_ERR;
    pthread_sigmask(disposition == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &one, &before);
    return sigismember(&before, number) ? SIG_HOLD : old.sa_handler;
}

static int safe_sigaltstack(const stack_t *stack, stack_t *old) { return farside_sigaltstack(stack, old); }

#define REPLACED(X)                                                                                   \
    X(sigaction, safe_sigaction) X(siginterrupt, safe_siginterrupt) X(sigaltstack, safe_sigaltstack) \
    X(signal, safe_bsd_signal) X(bsd_signal, safe_bsd_signal) X(ssignal, safe_bsd_signal)            \
    X(sysv_signal, safe_sysv_signal) X(__sysv_signal, safe_sysv_signal) X(sigset, safe_sigset)

// The exported names are enough where the loader looks in this library before the C library.
#define EXPORT(name, function) extern __typeof__(function) export_##name __asm__(#name) __attribute__((alias(#function)));
REPLACED(EXPORT)

// It does not, if the program only needs a library that needs this one, or has used dlopen.
void farside_intercept_signal_calls(void) {
#define BINDING(name, function) {#name, (void (*)(void))function},
    static const struct binding bindings[] = {REPLACED(BINDING)};
    farside_rebind(bindings, COUNT(bindings));
}

// Go replaces the handlers for faults, SIGPIPE and SIGURG, and would pass on only some of those signals, without the
// mask and flags that the program asked for. It can do without all of them.
void farside_keeping_handlers(void (*start)(void)) {
    static struct sigaction before[NSIG];
    for (int number = 1; number < NSIG; number++) next_sigaction(number, NULL, &before[number]);
    start();
    for (int number = 1; number < NSIG; number++)
        if (before[number].sa_handler != SIG_DFL) safe_sigaction(number, &before[number], NULL);
}
