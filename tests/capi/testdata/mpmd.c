/* Built with two values of ROLE, these are two executables of one size. The argument says what they share. */
#include "check.h"

static long word;
static const long role = ROLE;

int main(int argc, char **argv) {
    const char *what = argv[argc - 1];
    begin();
    long *heap = shmem_calloc(1, sizeof *heap);
    shmem_long_p(heap, role, right);
    shmem_long_p(&word, 1, me);
    for (int i = 0; me == 0 && i < 2; i++) {
        if (strcmp(what, "variable") == 0) shmem_long_atomic_add(&word, 1, right);
        if (strcmp(what, "constant") == 0) shmem_long_g(&role, right);
        if (strcmp(what, "lock") == 0) {
            static long lock;
            shmem_set_lock(&lock);
            shmem_clear_lock(&lock);
        }
    }
    return end();
}
