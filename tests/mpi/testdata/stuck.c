/* Rank 1 waits for a lock that rank 0 holds, until farside status, whose path is argv[1], has said so. */
#include "check.h"

int main(int argc, char **argv) {
    int me;
    MPI_Win win;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    new_window(1, MPI_COMM_WORLD, &win);
    if (me == 0) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (me == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    if (me == 0) {
        char command[4400];
        snprintf(command, sizeof command, "until '%s' status | tee /dev/fd/2 | grep -q 'for a lock'; do :; done", argv[1]);
        CHECK(system(command) == 0);
    }
    MPI_Win_unlock(0, win);
    MPI_Win_free(&win);
    MPI_Finalize();
    printf("ok\n");
    return 0;
}
