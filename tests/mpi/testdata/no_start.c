/* One rank cannot make its segment, and the program asks for errors to be returned. */
#include "check.h"

#include <sys/resource.h>

int main(int argc, char **argv) {
    int rank;
    void *base;
    MPI_Win win;
    struct rlimit usual;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    if (rank == 1) CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, usual.rlim_max}) == 0);
    CHECK(MPI_Win_allocate(8, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win) != MPI_SUCCESS && win == MPI_WIN_NULL);
    CHECK(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    puts("ok");
    MPI_Finalize();
    return 0;
}
