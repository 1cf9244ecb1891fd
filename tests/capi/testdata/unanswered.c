/* PE 0 waits for a word while the others finalize. The argument says who writes it in the end, if anybody. */
#define _DEFAULT_SOURCE
#include <pthread.h>
#include <shmem.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { LATE_SECONDS = 5 }; /* longer than a wait lasts that nothing can satisfy */

static long *word;

static void *store_late(void *where) {
    sleep(LATE_SECONDS);
    __atomic_store_n((long *)where, 1, __ATOMIC_SEQ_CST);
    return NULL;
}

static void store_now(int number) {
    (void)number;
    __atomic_store_n(word, 1, __ATOMIC_SEQ_CST);
}

#define WHEN(name) if (strcmp(argv[argc - 1], name) == 0)

int main(int argc, char **argv) {
    pthread_t thread;
    shmem_init();
    word = shmem_calloc(1, sizeof *word);
    if (shmem_my_pe() == 0) {
        WHEN("own-thread") pthread_create(&thread, NULL, store_late, word);
        WHEN("child") if (fork() == 0) store_late(word), _exit(0);
        WHEN("ended-child") if (fork() == 0) _exit(0);
        WHEN("crash-handler") signal(SIGABRT, store_now);
        WHEN("alarm") signal(SIGALRM, store_now), alarm(LATE_SECONDS);
        WHEN("signal") shmem_signal_wait_until((uint64_t *)word, SHMEM_CMP_EQ, 1);
        shmem_long_wait_until(word, SHMEM_CMP_EQ, 1);
        puts("satisfied");
    } else if (shmem_my_pe() == 1) {
        WHEN("closers-thread") pthread_create(&thread, NULL, store_late, shmem_ptr(word, 0));
    }
    shmem_finalize();
    return 0;
}
