/* The program's signals are its own: handlers may interrupt the library, and a blocked signal stays pending. */
#define _DEFAULT_SOURCE
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "check.h"

static volatile sig_atomic_t ticks, off_stack;

static void tick(int number) {
    volatile char frame[8192];
    stack_t stack;
    for (size_t i = 0; i < sizeof frame; i++) frame[i] = number;
    if (sigaltstack(NULL, &stack) != 0 || !(stack.ss_flags & SS_ONSTACK)) off_stack = 1;
    ticks++;
}

static void test_handler(void) {
    static int mine, fewest;
    signal(SIGALRM, tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    while (fewest < 20) {
        mine = ticks;
        shmem_min_reduce(SHMEM_TEAM_WORLD, &fewest, &mine, 1);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
    CHECK(!off_stack);
}

static void test_pending(void) {
    sigset_t set;
    int number;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGTERM);
    shmem_barrier_all();
    CHECK(sigwait(&set, &number) == 0 && number == SIGTERM);
}

int main(void) {
    begin();
    test_handler();
    test_pending();
    return end();
}
