/* The heap, the program's own variables, and starting more than once. */
#define _DEFAULT_SOURCE
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

long initialized = 42;
char huge[1 << 30];
static long early;
static const long constants[] = {1, 2, 3};
static const char *const relocated = "text";

__attribute__((constructor)) static void before_main(void) { early = 7; }

static void test_globals(void) {
    int on_stack = 0;
    long got[3];
    CHECK(shmem_g(&initialized, right) == 42 && shmem_g(&early, right) == 7);
    shmem_get(got, constants, 3, right);
    CHECK(got[2] == 3 && strcmp(relocated, "text") == 0);
    CHECK(shmem_addr_accessible(huge, right) && !shmem_addr_accessible(&on_stack, right) && !shmem_addr_accessible(huge, npes));
    CHECK(shmem_pe_accessible(right) && !shmem_pe_accessible(-1) && shmem_ptr(&on_stack, me) == NULL);
    shmem_char_p(&huge[sizeof huge - 1], me + 1, right);
    shmem_barrier_all();
    CHECK(huge[sizeof huge - 1] == left + 1);
}

static void test_fork(void) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        usleep(2000);
        int same = initialized == 42 && huge[sizeof huge - 1] == left + 1;
        early = 8;
        shmem_finalize(); /* as an exit handler might */
        _exit(!same);
    }
    initialized = 43;
    CHECK(waitpid(child, &status, 0) == child && status == 0 && early == 7);
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss * 1024 < (long)sizeof huge / 4);
}

static void test_heap(void) {
    CHECK(shmem_malloc(0) == NULL && shmem_calloc(0, 8) == NULL && shmem_realloc(NULL, 0) == NULL);
    CHECK(shmem_malloc(SIZE_MAX) == NULL && shmem_calloc(SIZE_MAX / 2, 4) == NULL && shmem_align(24, 8) == NULL);
    if (me == 0) shmem_free(NULL);
    char *aligned = shmem_align(1 << 26, 10);
    CHECK(aligned && (uintptr_t)aligned % (1 << 26) == 0);
    long *block = shmem_realloc(NULL, sizeof(long));
    *block = me;
    CHECK(shmem_realloc(block, SIZE_MAX) == NULL);
    block = shmem_realloc(block, 1 << 24);
    CHECK(shmem_g(block, right) == right);
    shmem_p(block + (1 << 21) - 1, 5L, right);
    shmem_barrier_all();
    CHECK(block[(1 << 21) - 1] == 5);
    CHECK(shmem_realloc(block, 0) == NULL);
    shmem_free(aligned);
}

static int is_initialized(void) {
    int yes;
    shmem_query_initialized(&yes);
    return yes;
}

static void test_restart(void) {
    static int rounds;
    for (int round = 1; round <= 3; round++) {
        shmem_init();
        shmem_finalize();
        CHECK(is_initialized());
        shmem_atomic_inc(&rounds, right);
        shmem_finalize();
        CHECK(!is_initialized() && rounds == round && shmem_my_pe() == me);
        begin();
        int *word = shmem_calloc(1, sizeof *word);
        CHECK(shmem_g(word, right) == 0);
    }
}

int main(void) {
    char name[SHMEM_MAX_NAME_LEN];
    int major, minor;
    CHECK(!is_initialized());
    begin();
    shmem_info_get_version(&major, &minor);
    shmem_info_get_name(name);
    CHECK(major == 1 && minor == 6 && strcmp(name, SHMEM_VENDOR_STRING) == 0);
    test_globals();
    test_fork();
    test_heap();
    test_restart();
    return end();
}
