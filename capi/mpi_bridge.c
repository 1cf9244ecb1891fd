// The door through which libfarside-mpi.so reaches the Go half of the MPI layer. mpi/layer.h tells the whole story.
#include "_cgo_export.h"
#include "process.h"

static const struct host *host;

bool farside_mpi_allgather(void *comm, void *dst, void *src, size_t bytes) { return host->allgather(comm, dst, src, bytes); }
void farside_mpi_progress(void) { host->progress(); }
void farside_mpi_set_cause(c_string cause) { host->set_cause(cause); }

bridge_function farside_mpi_bridge;

c_string farside_mpi_bridge(const struct host *given, size_t host_size, struct go_calls *calls, size_t calls_size) {
    if (host_size != sizeof *host || calls_size != sizeof *calls) return "it is from another release of Farside";
    if (!farside_adopt_process()) return "this process was forked from one that was using it";
    farside_intercept_signal_calls();
    host = given;
#define GO_CALL_VALUE(name, parameters) .name = farside_go_mpi_##name,
    *calls = (struct go_calls){GO_CALLS(GO_CALL_VALUE)};
    return NULL;
}
