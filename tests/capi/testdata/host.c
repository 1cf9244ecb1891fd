/* A program that reaches OpenSHMEM only through layer.c: linked, or with -DOPEN=FLAGS by dlopen of its argument. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include "layer.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
sighandler_t bsd_signal(int number, sighandler_t handler);

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "host.c:%d: not true: %s\n", __LINE__, #condition), exit(1)))

static struct variables variables;

#ifdef OPEN
static long count, stop;
static char ballast[8 << 20]; /* a copy of the variables would take long enough to miss some counts */

static void *count_up(void *unused) {
    long own = 0;
    (void)unused;
    for (; !__atomic_load_n(&stop, __ATOMIC_SEQ_CST); own++) __atomic_fetch_add(&count, 1, __ATOMIC_SEQ_CST);
    return (void *)own;
}

static const struct layer *load(const char *path) {
    pthread_t thread;
    void *own;
    memset(ballast, 1, sizeof ballast);
    REQUIRE(pthread_create(&thread, NULL, count_up, NULL) == 0);
    while (!__atomic_load_n(&count, __ATOMIC_SEQ_CST)) sched_yield();
    void *library = dlopen(path, OPEN);
    REQUIRE(library && !dlerror());
    const struct layer *l = dlsym(library, "layer");
    l->begin();
    __atomic_store_n(&stop, 1, __ATOMIC_SEQ_CST);
    REQUIRE(pthread_join(thread, &own) == 0 && (long)own == count && ballast[count % sizeof ballast] == 1);
    return l;
}
#else
static const struct layer *load(const char *path) {
    (void)path;
    layer.begin();
    return &layer;
}
#endif

static volatile sig_atomic_t ticks, unsafe;

static void tick(int number) {
    volatile char frame[256 << 10];
    stack_t stack;
    if (sigaltstack(NULL, &stack) != 0 || !(stack.ss_flags & SS_ONSTACK) || frame < (char *)stack.ss_sp) unsafe = 1;
    for (size_t i = 0; !unsafe && i < sizeof frame; i += 512) frame[i] = number;
    ticks++;
}

static void set_handler(int call) {
    switch (call) {
    case 0: return; /* the one from before the library started */
    case 1: REQUIRE(sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL) == 0); return;
    case 2: REQUIRE(signal(SIGALRM, tick) != SIG_ERR); return;
    case 3: REQUIRE(sigset(SIGALRM, tick) != SIG_ERR); return;
    case 4: REQUIRE(bsd_signal(SIGALRM, tick) != SIG_ERR); return;
    case 5: REQUIRE(ssignal(SIGALRM, tick) != SIG_ERR); return;
    case 6: REQUIRE(sysv_signal(SIGALRM, tick) != SIG_ERR); return;
    case 7: REQUIRE(__sysv_signal(SIGALRM, tick) != SIG_ERR); return;
    }
    void *late = dlopen("liblate.so", RTLD_NOW);
    REQUIRE(late);
    (*(void (**)(sighandler_t))dlsym(late, "set_late"))(tick);
}

static void test_handlers(const struct layer *l) {
    for (int call = 0; call <= 8; call++) {
        set_handler(call);
        ticks = 0;
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 500}}, NULL);
        while (l->least(ticks) == 0) continue;
        REQUIRE(!unsafe);
    }
}

int main(int argc, char **argv) {
    signal(SIGALRM, tick);
    const struct layer *l = load(argv[argc - 1]);
    l->exchange(&variables);
    test_handlers(l);
    return l->end();
}
