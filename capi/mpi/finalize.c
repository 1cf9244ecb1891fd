// The end of the program's MPI.
#include <stdlib.h>

#include "layer.h"

// Attributes' callbacks run inside the host's MPI_Finalize, and may use and free windows there. So the pools close
// afterwards, for which they need nothing of the host. Memory from MPI_Alloc_mem stays readable.
int MPI_Finalize(void) {
    if (!go_loaded() || !host_running()) return PMPI_Finalize();
    stop_serving_for_good();
    reap_requests();
    free_idle_twins();
    free_self_comm();
    int code = PMPI_Finalize();
    int status = 0;
    enum error_class error = GO(finalize, &status);
    // The race checker has failed the job, and programs ignore what this returns. It must be exit, in one of whose
    // handlers MPICH takes leave of mpiexec.
    if (status != 0) exit(status);
    if (error) print_cause(__func__);
    return code != MPI_SUCCESS ? code : mpi_class(error);
}
