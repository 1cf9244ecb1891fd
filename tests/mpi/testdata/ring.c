/* Each rank puts 8 bytes to the next, 100 times. It is built as a program, and as a module for interpreter.c.
   With an argument, it then runs that shell command. */
#include "check.h"

int main(int argc, char **argv) {
    int me, ranks;
    MPI_Win win;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(mapped("/libfarside.so") == 0); /* a program that makes no window never loads Go */
    long *base = new_window(1, MPI_COMM_WORLD, &win);
    CHECK(mapped("/libfarside.so") == 1);
    MPI_Win_fence(0, win);
    for (long i = 1; i <= 100; i++) {
        MPI_Put(&i, 1, MPI_LONG, (me + 1) % ranks, 0, 1, MPI_LONG, win);
        MPI_Win_fence(0, win);
    }
    CHECK(*base == 100);
    CHECK(argc < 2 || system(argv[1]) == 0);
    MPI_Win_free(&win);
    MPI_Finalize();
    printf("ok\n");
    return 0;
}
