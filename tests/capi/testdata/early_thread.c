/* Linked into a program, this starts a thread before any library's constructor runs, as a threaded BLAS may. It does so
 * on the ranks whose digits EARLY_THREAD lists. The thread counts in a variable, and no count may be lost. */
#define _DEFAULT_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_t thread;
static long count, stop, started;

static void *count_up(void *unused) {
    long own = 0;
    (void)unused;
    for (; !__atomic_load_n(&stop, __ATOMIC_SEQ_CST); own++) __atomic_fetch_add(&count, 1, __ATOMIC_SEQ_CST);
    return (void *)own;
}

static const char *variable(char **envp, const char *prefix) {
    for (; *envp; envp++)
        if (strncmp(*envp, prefix, strlen(prefix)) == 0) return *envp + strlen(prefix);
    return "";
}

static void start(int argc, char **argv, char **envp) {
    const char *rank = variable(envp, "FARSIDE_RANK=");
    (void)argc, (void)argv;
    if (!*rank || !strchr(variable(envp, "EARLY_THREAD="), *rank)) return;
    if (pthread_create(&thread, NULL, count_up, NULL) != 0) abort();
    started = 1;
    while (!__atomic_load_n(&count, __ATOMIC_SEQ_CST)) usleep(100);
}

__attribute__((section(".preinit_array"), used)) static void (*const before_libraries)(int, char **, char **) = start;

__attribute__((constructor)) static void after_libraries(void) {
    void *own;
    if (!started) return;
    __atomic_store_n(&stop, 1, __ATOMIC_SEQ_CST);
    if (pthread_join(thread, &own) == 0 && (long)own == count) return;
    fputs("a write to a variable was lost while the library was loaded\n", stderr);
    _exit(1);
}
