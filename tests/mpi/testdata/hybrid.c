/* OpenSHMEM and MPI's windows in one program, on one library. With an argument, the window comes first. */
#include "check.h"

#include <shmem.h>

int main(int argc, char **argv) {
    MPI_Win win;
    long *base = NULL;
    MPI_Init(&argc, &argv);
    if (argc > 1) base = new_window(1, MPI_COMM_WORLD, &win);
    shmem_init();
    if (argc < 2) base = new_window(1, MPI_COMM_WORLD, &win);
    CHECK(mapped("/libfarside.so") == 1);

    int me = shmem_my_pe(), ranks = shmem_n_pes(), right = (me + 1) % ranks;
    long *word = shmem_calloc(1, sizeof *word);
    shmem_long_p(word, me + 1, right);
    shmem_barrier_all();
    MPI_Win_fence(0, win);
    MPI_Put(word, 1, MPI_LONG, right, 0, 1, MPI_LONG, win);
    MPI_Win_fence(0, win);
    CHECK(*base == (me + 2 * ranks - 2) % ranks + 1);

    if (argc > 1) shmem_finalize();
    MPI_Win_free(&win);
    if (argc < 2) shmem_finalize();
    MPI_Finalize();
    printf("ok\n");
    return 0;
}
