// Starts Go's runtime inside the program's process, and readies each thread for it.
//
// The program may have linked the library, reached it through another library, or opened it with dlopen, and it expects
// its process to stay its own. So the library arrives in three steps.
//
//  1. Loading starts no thread and sets no handler. It moves the program's variables into shared memory if no write can
//     be lost (globals.c), and has a launched program's output written line by line (streams.c). Go's constructor does
//     not run, because runtime.ld hides it from the loader. Until step 2 the program may fork, and may change its
//     environment, limits and CPUs.
//  2. The first call into Go, which is normally shmem_init, runs that constructor. The runtime gets the environment of
//     that moment, and threads that block the program's signals (threads.c). Then what it has changed is put back:
//     the program's handlers, and the limit on descriptors.
//  3. Each thread's first call into Go gives it a signal stack (signal_stack.c), since from then on it may be on a
//     goroutine's stack, which has no room for a handler. signals.c sees to it that every handler uses that stack.
//
// The runtime cannot be stopped, and its threads would keep the process alive after the program's last thread had
// called pthread_exit. So when the thread of step 2 ends, the library starts to watch for the end of the others.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

#include "checker.h"
#include "process.h"
#include "routine.h"

// It is absent from a link without runtime.ld, in which the loader has run the constructor.
extern void (*farside_go_constructor[])(int argc, char **argv) __attribute__((weak, visibility("hidden")));

static bool started;
static pid_t owner;

__attribute__((constructor)) static void note_owner(void) { farside_adopt_process(); }

bool farside_runtime_started(void) { return __atomic_load_n(&started, __ATOMIC_ACQUIRE); }
bool farside_owns_process(void) { return getpid() == __atomic_load_n(&owner, __ATOMIC_RELAXED); }

bool farside_adopt_process(void) {
    if (!farside_runtime_started()) __atomic_store_n(&owner, getpid(), __ATOMIC_RELAXED);
    return farside_owns_process();
}

// Go preempts a goroutine with SIGURG, for which it must not call a handler of the program's.
static char *runtime_options(void) {
    struct sigaction urgent;
    const char *given = getenv("GODEBUG");
    char *options;
    if (sigaction(SIGURG, NULL, &urgent) != 0 || urgent.sa_handler == SIG_DFL) return NULL;
    return asprintf(&options, "GODEBUG=%s,asyncpreemptoff=1", given ? given : "") < 0 ? NULL : options;
}

// process_vector lays out one argument, the environment and the auxiliary vector as the kernel does for a new process,
// which is how the runtime expects them. The runtime keeps the result.
static char **process_vector(void) {
    static const unsigned long tags[] = {AT_PAGESZ, AT_RANDOM, AT_SECURE, AT_HWCAP, AT_HWCAP2, AT_SYSINFO_EHDR};
    size_t variables = 0;
    while (environ && environ[variables]) variables++;
    char **vector = calloc(2 + (1 + variables + 1) + 2 * (COUNT(tags) + 1), sizeof *vector);
    if (!vector) {
        perror("farside: starting the library");
        _exit(1);
    }
    vector[0] = program_invocation_name;
    char **next = &vector[2];
    if ((*next = runtime_options())) next++; // the first of two counts
    for (size_t i = 0; i < variables; i++) *next++ = environ[i];
    uintptr_t *auxiliary = (uintptr_t *)(next + 1);
    for (size_t i = 0; i < COUNT(tags); i++) {
        unsigned long value = getauxval(tags[i]);
        if (value) *auxiliary++ = tags[i], *auxiliary++ = value;
    }
    return vector;
}

// Go's threads keep the mask that its runtime starts with. So a signal for the process goes to one of the program's
// threads, or stays pending if they all block it.
static void run_constructor(void) {
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    if (farside_go_constructor) farside_go_constructor[0](1, process_vector());
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

// callers counts the living threads that have called Go.
static unsigned callers;
static pthread_key_t caller_key;
static bool have_caller_key;

static void caller_ends(void *unused) {
    (void)unused;
    __atomic_fetch_sub(&callers, 1, __ATOMIC_RELAXED);
}

// attach makes the calling thread known to Go, once the runtime and the packages are ready. Go unblocks some signals
// in such a thread, of which it needs only those for faults and preemption.
static void attach(void) {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    farside_go_attach(__atomic_load_n(&callers, __ATOMIC_RELAXED));
    static const int needed[] = {SIGSEGV, SIGBUS, SIGFPE, SIGURG};
    for (size_t i = 0; i < COUNT(needed); i++) sigdelset(&mask, needed[i]);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static void first_thread_ends(void *unused) {
    (void)unused;
    if (farside_owns_process()) farside_exit_after_last_thread();
}

static void start_runtime(void) {
    farside_adopt_process();
    __atomic_store_n(&started, true, __ATOMIC_RELEASE);
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    farside_prepare_threads();
    farside_keeping_handlers(run_constructor);
    attach();
    setrlimit(RLIMIT_NOFILE, &descriptors);

    pthread_key_t key;
    if (pthread_key_create(&key, first_thread_ends) == 0) pthread_setspecific(key, &started);
    have_caller_key = pthread_key_create(&caller_key, caller_ends) == 0;
}

static THREAD_LOCAL bool attached;

static __attribute__((noinline, cold)) void first_call(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    attached = true; // first, since attach is itself a call into Go
    farside_need_signal_stack();
    __atomic_fetch_add(&callers, 1, __ATOMIC_RELAXED);
    pthread_once(&once, start_runtime);
    if (have_caller_key) pthread_setspecific(caller_key, &callers);
    attach();
}

// cgo begins every call from C into Go with this function, and the linker's --wrap puts ours in its place.
uintptr_t __real__cgo_wait_runtime_init_done(void);

__attribute__((visibility("hidden"))) uintptr_t __wrap__cgo_wait_runtime_init_done(void) {
    if (UNLIKELY(!attached)) first_call();
    if (UNLIKELY(__atomic_load_n(&farside_checking, __ATOMIC_RELAXED))) farside_entering();
    return __real__cgo_wait_runtime_init_done();
}
