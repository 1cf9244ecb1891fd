// The MPI half of the hybrid programs. It is a library of its own so that they need not know which MPI it is.
#include <mpi.h>
#include <stddef.h>

int mpipart_init(int unused) { return MPI_Init(NULL, NULL); }
int mpipart_finalize(int unused) { return MPI_Finalize(); }
int mpipart_abort(int status) { return MPI_Abort(MPI_COMM_WORLD, status); }

int mpipart_rank(int unused) {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

int mpipart_sum(int mine) {
    int sum;
    MPI_Allreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}
