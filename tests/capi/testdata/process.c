/* The process stays the program's own. The argument names what to try. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static long word, initialized = 42;
#ifdef BALLAST
char ballast[BALLAST];
#endif

static void pass_on(void) {
    shmem_long_p(&word, me + 1, right);
    shmem_barrier_all();
    CHECK(word == left + 1 && shmem_long_g(&initialized, right) == 42);
    shmem_barrier_all();
}

static int plain(void) {
    begin();
    long *block = shmem_calloc(1 << 20, sizeof *block);
    CHECK(block && shmem_long_g(block + (1 << 20) - 1, right) == 0 && malloc(32 << 20));
    pass_on();
    return end();
}

static int loading(void) {
    struct stat tasks;
    struct sigaction action;
    CHECK(stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3);
    for (int number = 1; number < 32; number++)
        CHECK(sigaction(number, NULL, &action) == 0 && (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN));
    return plain();
}

static int environment(void) {
    setenv("FARSIDE_HEAP_MAX", "16M", 1);
    begin();
    CHECK(!shmem_malloc(20 << 20));
    shmem_finalize();
    putenv("FARSIDE_HEAP_MAX=32M");
    begin();
    CHECK(shmem_malloc(20 << 20) && !shmem_malloc(40 << 20));
    shmem_finalize();
    unsetenv("FARSIDE_HEAP_MAX");
    setenv("SHMEM_SYMMETRIC_SIZE", "", 1);
    begin();
    CHECK(shmem_malloc(40 << 20));
    return end();
}

static rlim_t soft_descriptors(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

static int descriptor_limit(void) {
    struct rlimit limit;
    CHECK(soft_descriptors() == 256); /* as the test's shell set it */
    begin();
    CHECK(soft_descriptors() == 256);
    shmem_finalize();
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = 23; /* the job's own could be more than half of these */
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    begin();
    CHECK(soft_descriptors() == 23 + 4 * (rlim_t)npes);
    end();
    return soft_descriptors() != 23;
}

static void expect_success(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static int fork_first(void) {
    pid_t child = fork();
    if (child == 0) return plain();
    expect_success(child);
    return word != 0;
}

/* Another file takes the place of each descriptor that the library had from loading. */
static int replace_descriptors(void) {
    char path[32], target[64];
    int replaced = 0, other = open("/proc/self/exe", O_RDONLY);
    for (int fd = 0; fd < 64; fd++) {
        sprintf(path, "/proc/self/fd/%d", fd);
        memset(target, 0, sizeof target);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "farside-globals")) replaced += dup2(other, fd) == fd;
    }
    CHECK(replaced == 1);
    pid_t child = fork();
    if (child == 0) _exit(initialized++ != 42);
    expect_success(child);
    return plain();
}

static int closed_stdin(void) {
    CHECK(fcntl(STDIN_FILENO, F_GETFD) == -1 && errno == EBADF);
    return plain();
}

static void say_ok(void) { puts("ok"); }

static void *communicate(void *unused) {
    begin();
    pass_on();
    shmem_finalize();
    return unused;
}

static pthread_t first_thread;

static void *outlive(void *communicates) {
    CHECK(pthread_join(first_thread, NULL) == 0);
    if (communicates) communicate(NULL);
    usleep(20000); /* time for a wrong exit to show */
    atexit(say_ok);
    return NULL;
}

static int exit_main_last(void) {
    communicate(NULL);
    atexit(say_ok);
    pthread_exit(NULL);
}

static int exit_main_before(void *communicates) {
    pthread_t thread;
    if (!communicates) communicate(NULL);
    first_thread = pthread_self();
    CHECK(pthread_create(&thread, NULL, outlive, communicates) == 0);
    pthread_exit(NULL);
}

static int exit_main_early(void) { return exit_main_before(NULL); }
static int exit_main_before_init(void) { return exit_main_before(&word); }

static int exit_other_thread(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, communicate, NULL) == 0 && pthread_join(thread, NULL) == 0);
    usleep(20000);
    atexit(say_ok);
    pthread_exit(NULL);
}

static char *volatile handled_at;

static void note_stack(int number) {
    handled_at = __builtin_frame_address(0);
    (void)number;
}

static void use_stack(int number) {
    volatile char frame[256 << 10];
    for (size_t i = 0; i < sizeof frame; i += 512) frame[i] = number;
    handled_at = __builtin_frame_address(0);
}

static int own_signal_stack(void) {
    static char memory[512 << 10];
    char *top = memory + sizeof memory;
    stack_t small = {.ss_sp = top - (64 << 10), .ss_size = 64 << 10}, now;
    CHECK(sigaltstack(&small, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note_stack, .sa_flags = SA_ONSTACK}, NULL);
    begin();
    CHECK(raise(SIGUSR1) == 0 && handled_at > (char *)small.ss_sp && handled_at < top);
    signal(SIGUSR2, use_stack); /* which the small stack was not made for */
    CHECK(sigaltstack(NULL, &now) == 0 && now.ss_sp == small.ss_sp && now.ss_size == small.ss_size);
    for (int i = 0; i < 3; i++) {
        handled_at = NULL;
        CHECK(raise(SIGUSR2) == 0 && handled_at && (handled_at < memory || handled_at > top));
        CHECK(sigaltstack(i == 0 ? &small : &(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
        pass_on();
    }
    return end();
}

static int dispositions(void) {
    static const int taken_by_go[] = {SIGSEGV, SIGBUS, SIGFPE, SIGURG};
    struct sigaction action;
    for (int i = 0; i < 4; i++) signal(taken_by_go[i], note_stack);
    signal(SIGPIPE, SIG_IGN);
    begin();
    for (int i = 0; i < 4; i++) CHECK(signal(taken_by_go[i], SIG_IGN) == note_stack);
    CHECK(signal(SIGPIPE, SIG_IGN) == SIG_IGN && signal(SIGKILL, note_stack) == SIG_ERR && signal(-1, note_stack) == SIG_ERR);
    CHECK(siginterrupt(SIGUSR1, 1) == 0 && signal(SIGUSR1, note_stack) == SIG_DFL);
    CHECK(sigaction(SIGUSR1, NULL, &action) == 0 && !(action.sa_flags & SA_RESTART));
    CHECK(sigset(SIGUSR1, SIG_HOLD) == note_stack && raise(SIGUSR1) == 0 && !handled_at);
    CHECK(sigset(SIGUSR1, note_stack) == SIG_HOLD && handled_at);
    return end();
}

static int child_signal(void) {
    sigset_t set;
    siginfo_t info;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigprocmask(SIG_BLOCK, &set, NULL);
    begin();
    pid_t child = fork();
    if (child == 0) _exit(0);
    expect_success(child);
    pass_on();
    CHECK(sigtimedwait(&set, &info, &(struct timespec){30, 0}) == SIGCHLD && info.si_pid == child);
    return end();
}

/* number_in reads the start of a file of a thread's in /proc. */
static long number_in(const char *thread, const char *file) {
    char path[300];
    long number = -1;
    snprintf(path, sizeof path, "/proc/%s/%s", thread, file);
    FILE *f = fopen(path, "r");
    CHECK(f);
    if (fscanf(f, "%ld", &number) != 1) number = -1;
    fclose(f);
    return number;
}

/* Only Go's monitor gets a timer slack. It is known by its sleeps, which any call into Go brings on. */
static int timer_slack(void) {
    enum { OWN = 12345 };
    char slow[256] = "";
    CHECK(prctl(PR_SET_TIMERSLACK, OWN) == 0);
    begin();
    pass_on();
    CHECK(prctl(PR_GET_TIMERSLACK) == OWN);
    if (geteuid() != 0) return end(); /* the kernel shows only root another thread's */
    /* A thread that the monitor has just made shares its slack, until it first runs. */
    do {
        DIR *threads = opendir("/proc/self/task");
        *slow = 0;
        for (struct dirent *t; (t = readdir(threads));)
            if (t->d_name[0] != '.' && number_in(t->d_name, "timerslack_ns") != OWN) strcat(slow, *slow ? "+" : t->d_name);
        closedir(threads);
    } while (strchr(slow, '+'));
    CHECK(*slow);
    while (number_in(slow, "syscall") != SYS_nanosleep) shmem_ptr(&word, me);
    return end();
}

static int crash(void) {
    puts("before init");
    begin();
    printf("PE %d got here\n", me);
    shmem_barrier_all();
    if (me == 1) raise(SIGKILL);
    return end();
}

int main(int argc, char **argv) {
#define TRY(name) if (argc == 2 && strcmp(argv[1], #name) == 0) return name();
    TRY(plain) TRY(loading) TRY(environment) TRY(descriptor_limit) TRY(fork_first) TRY(replace_descriptors) TRY(closed_stdin)
    TRY(exit_main_last) TRY(exit_main_early) TRY(exit_main_before_init) TRY(exit_other_thread)
    TRY(own_signal_stack) TRY(dispositions) TRY(child_signal) TRY(timer_slack) TRY(crash)
    return 2;
}
