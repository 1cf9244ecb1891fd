// Uses MPI and OpenSHMEM in the order that the argument's letters give, as hybrid/main.go describes.
#include <shmem.h>
#include <stdio.h>
#include <unistd.h>

int mpipart_init(int), mpipart_finalize(int), mpipart_abort(int), mpipart_rank(int), mpipart_sum(int);

static int counter;

int main(int argc, char **argv) {
    int rank = -1, mpi = 0, shmem = 0;
    for (const char *step = argv[1]; *step; step++) switch (*step) {
        case 'M':
            mpipart_init(0);
            rank = mpipart_rank(0);
            break;
        case 'S':
            shmem_init();
            rank = shmem_my_pe();
            break;
        case 'm':
            mpi = mpipart_sum(rank + 1);
            mpipart_finalize(0);
            break;
        case 's':
            counter = 0;
            shmem_barrier_all();
            shmem_int_atomic_add(&counter, rank + 1, 0);
            shmem_barrier_all();
            shmem = shmem_int_g(&counter, 0);
            shmem_finalize();
            break;
        case 'A':
            if (rank == 1) mpipart_abort(7);
            for (;;) pause();
        }
    if (rank > 0) usleep(200000);
    printf("%d: MPI %d, OpenSHMEM %d\n", rank, mpi, shmem);
    return 0;
}
