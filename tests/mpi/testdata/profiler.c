/* A tool on MPI's profiling interface, which takes over one call on windows and leaves the others. */
#include <mpi.h>
#include <stdio.h>

static int fences;

int MPI_Win_fence(int assertion, MPI_Win win) {
    fences++;
    return PMPI_Win_fence(assertion, win);
}

int MPI_Finalize(void) {
    fprintf(stderr, "the profiler saw %d fences\n", fences);
    return PMPI_Finalize();
}
