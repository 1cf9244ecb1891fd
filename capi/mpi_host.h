// The host MPI, as the Go half of the MPI layer calls it.
#ifndef FARSIDE_MPI_HOST_H
#define FARSIDE_MPI_HOST_H

#include <stdlib.h>

#include "mpi/bridge.h"

typedef enum error_class error_class;

#pragma GCC visibility push(hidden)
bool farside_mpi_allgather(void *comm, void *dst, void *src, size_t bytes);
void farside_mpi_progress(void);
void farside_mpi_set_cause(c_string cause);
#pragma GCC visibility pop

#endif
