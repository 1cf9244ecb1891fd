/* A tool replaces routines and calls on to the library, which never calls the tool's by itself. */
#include <pshmem.h>

#include "check.h"

static int puts_seen, barriers_seen;

void shmem_long_put(long *dest, const long *source, size_t nelems, int pe) {
    puts_seen++;
    pshmem_long_put(dest, source, nelems, pe);
}

void shmem_barrier_all(void) {
    barriers_seen++;
    pshmem_barrier_all();
}

int main(void) {
    begin();
    shmem_pcontrol(1);
    long *word = shmem_malloc(sizeof *word), value = me;
    shmem_put(word, &value, 1, right);
    shmem_barrier_all();
    CHECK(*word == left && puts_seen == 1 && barriers_seen == 1);
    return end();
}
