// The library's own threads, which are Go's. The linker's --wrap brings the runtime's pthread calls here.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "process.h"

int __real_pthread_attr_init(pthread_attr_t *attr);
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *), void *arg);

// The default would be ulimit -s, which programs set to gigabytes, and some batch systems to all of ulimit -v.
static size_t stack_size = 2 << 20;

// The C library takes a thread's variables out of its stack.
static int add_thread_locals(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    for (const ElfW(Phdr) *h = info->dlpi_phdr; h < info->dlpi_phdr + info->dlpi_phnum; h++)
        if (h->p_type == PT_TLS) stack_size += h->p_memsz + h->p_align;
    return 0;
}

// Go's monitor thread, which is the second that its runtime makes, sleeps for 20 µs fifty times over after each long
// call into Go. On a host with no spare CPU each waking preempts the program, by then computing, and together they can take
// several percent of its time. A timer slack spaces them out. The monitor's own longest sleep is ten times as long.
enum { MONITOR = 2, MONITOR_SLACK_NS = 1000 * 1000 };
static long program_slack;

void farside_prepare_threads(void) {
    dl_iterate_phdr(add_thread_locals, NULL);
    program_slack = prctl(PR_GET_TIMERSLACK);
}

// Every thread sets its own, since the monitor makes some of them.
static void set_slack(unsigned long nth) {
    if (program_slack > 0) prctl(PR_SET_TIMERSLACK, nth == MONITOR && program_slack < MONITOR_SLACK_NS ? MONITOR_SLACK_NS : program_slack);
}

// Go unblocks SIGCHLD in each of its threads as that starts, and such a thread would take the signal from a program
// that has blocked it for sigwait or signalfd. The same call unblocks SIGURG, which Go uses for preemption and takes
// at any time. So a new thread leaves itself a SIGURG. That is delivered at the very moment, ahead of any signal for
// the process, and its handler edits the mask that the thread returns to.
static void (*go_handler)(int, siginfo_t *, void *);
static THREAD_LOCAL bool starting;

static void block_child_signal(int number, siginfo_t *info, void *context) {
    if (starting) sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGCHLD);
    starting = false;
    go_handler(number, info, context);
}

// Go's constructor has just set its handlers when it makes the first thread.
static void precede_go_handler(void) {
    struct sigaction action;
    if (sigaction(SIGURG, NULL, &action) != 0 || !(action.sa_flags & SA_SIGINFO)) return;
    go_handler = action.sa_sigaction;
    action.sa_sigaction = block_child_signal;
    sigaction(SIGURG, &action, NULL);
}

static void keep_child_signal_blocked(void) {
    struct sigaction action;
    starting = sigaction(SIGURG, NULL, &action) == 0 && action.sa_sigaction == block_child_signal;
    if (starting) raise(SIGURG);
}

__attribute__((visibility("hidden"))) int __wrap_pthread_attr_init(pthread_attr_t *attr) {
    int error = __real_pthread_attr_init(attr);
    return error ? error : pthread_attr_setstacksize(attr, stack_size);
}

// Each of the library's threads counts itself, so it is in the kernel's count for all the time that it is in these.
static unsigned long begun, ended;

struct start {
    void *(*run)(void *);
    void *arg;
    unsigned long nth;
};

static void *run_thread(void *allocated) {
    struct start start = *(struct start *)allocated;
    free(allocated);
    __atomic_fetch_add(&begun, 1, __ATOMIC_SEQ_CST);
    farside_need_signal_stack(); // a profiler's handler runs on every thread
    keep_child_signal_blocked();
    set_slack(start.nth);
    void *result = start.run(start.arg);
    __atomic_fetch_add(&ended, 1, __ATOMIC_SEQ_CST);
    return result;
}

// Its callers block every signal first, and the new thread inherits that.
__attribute__((visibility("hidden"))) int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *), void *arg) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static unsigned long made;
    pthread_once(&once, precede_go_handler);
    struct start *start = malloc(sizeof *start);
    if (!start) return EAGAIN;
    *start = (struct start){run, arg, __atomic_add_fetch(&made, 1, __ATOMIC_RELAXED)};
    int error = __real_pthread_create(thread, attr, run_thread, start);
    if (error) free(start), __atomic_fetch_sub(&made, 1, __ATOMIC_RELAXED); // Go tries again
    return error;
}

// The first thread of a process stays in the kernel's count after it has ended, as a zombie.
unsigned long farside_program_threads(void) {
    unsigned long ours = __atomic_load_n(&begun, __ATOMIC_SEQ_CST), threads;
    char stat[1024] = {0}, state;
    int fd = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    if (fd < 0) return ULONG_MAX;
    const char *fields = read(fd, stat, sizeof stat - 1) > 0 ? strrchr(stat, ')') : NULL;
    close(fd);
    ours -= __atomic_load_n(&ended, __ATOMIC_SEQ_CST); // after the kernel's count, so that ours is never too many
    if (!fields || sscanf(fields, ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %lu", &state, &threads) != 2) return ULONG_MAX;
    return threads - ours - (state == 'Z');
}

// Nothing reports the end of a thread that somebody else made, so this polls, ever less often.
static void *watch_threads(void *unused) {
    (void)unused;
    enum { FIRST_PAUSE = 1000 * 1000, LONGEST_PAUSE = 512 * FIRST_PAUSE };
    for (long pause = FIRST_PAUSE; farside_program_threads() > 0; pause += pause < LONGEST_PAUSE ? pause : 0)
        nanosleep(&(struct timespec){0, pause}, NULL);
    exit(0); // as the C library does for the last thread
}

void farside_exit_after_last_thread(void) {
    sigset_t all, mask;
    pthread_t thread;
    pthread_attr_t attr;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    __wrap_pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, stack_size + (8 << 20)); // it runs the program's exit handlers
    int error = __wrap_pthread_create(&thread, &attr, watch_threads, NULL);
    pthread_attr_destroy(&attr);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    if (error) fprintf(stderr, "farside: the process will not end with its last thread: pthread_create: %s\n", strerror(error));
}
