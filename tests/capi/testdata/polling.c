/* PE 1 polls a word of PE 0's, which runs the command in argv[1] on the launcher's process id and then releases it. */
#define _DEFAULT_SOURCE
#include <unistd.h>

#include "check.h"

static long turns;

int main(int argc, char **argv) {
    begin();
    long *word = shmem_calloc(1, sizeof *word);
    if (me == 1) {
        shmem_long_atomic_inc(&turns, 0);
        while (shmem_long_atomic_fetch(word, 0) == 0) continue;
    } else if (argc > 1) {
        char command[4096];
        shmem_long_wait_until(&turns, SHMEM_CMP_EQ, 1);
        snprintf(command, sizeof command, "'%s' status %d >&2", argv[1], (int)getppid());
        if (system(command) != 0) return 1;
        shmem_long_atomic_set(word, 1, 0);
    }
    shmem_barrier_all();
    shmem_long_atomic_inc(&turns, 1 - me);
    shmem_finalize();
    return 0;
}
