#include "traps.h"

int me, ranks, left, right;

MPI_Group group_of(int rank) {
    MPI_Group world, one;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &rank, &one);
    MPI_Group_free(&world);
    return one;
}

/* With an argument, only that case runs. */
int main(int argc, char **argv) {
    int level;
    MPI_Init_thread(&argc, &argv, getenv("ONE_THREAD") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    left = (me + ranks - 1) % ranks, right = (me + 1) % ranks;
#define RUN(name) \
    if (argc < 2 || strcmp(argv[1], #name) == 0) { \
        if (me == 0) fprintf(stderr, "%s\n", #name); \
        test_##name(); \
        MPI_Barrier(MPI_COMM_WORLD); \
    }
    TRAPS(RUN)
    MPI_Finalize();
    after_finalize();
    printf("ok\n");
    return 0;
}
