// Keeps the program's signals, which it expects to have to itself, from harming Go's runtime or getting lost in it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>

static int (*next_sigaction)(int, const struct sigaction *, struct sigaction *);
static sigset_t program_mask;

// Go's threads keep the mask that its runtime starts with, which is between these two constructors. So a signal for
// the process goes to one of the program's threads, or stays pending if they all block it.
__attribute__((constructor(102))) static void before_go(void) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &program_mask);
    next_sigaction = dlsym(RTLD_NEXT, "sigaction");
}

__attribute__((constructor)) static void after_go(void) { pthread_sigmask(SIG_SETMASK, &program_mask, NULL); }

// A thread inside the library may be on a goroutine's stack, which has no room for a handler. So these replace
// the C library's functions, and give every handler the signal stack that Go sets up for such a thread.

int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    struct sigaction safe;
    if (action) {
        safe = *action;
        safe.sa_flags |= SA_ONSTACK;
    }
    // Another library's constructor may get here first.
    __typeof__(next_sigaction) next = next_sigaction ? next_sigaction : dlsym(RTLD_NEXT, "sigaction");
    return next(number, action ? &safe : NULL, old);
}

static sighandler_t install(int number, sighandler_t handler, int flags) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old;
    return sigaction(number, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

sighandler_t signal(int number, sighandler_t handler) { return install(number, handler, SA_RESTART); }

// This is what signal means to a program that is compiled as strict ISO C.
sighandler_t __sysv_signal(int number, sighandler_t handler) { return install(number, handler, SA_RESETHAND | SA_NODEFER); }
