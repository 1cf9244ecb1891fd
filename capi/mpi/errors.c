// Raises errors as the host would. An error code is a bare class: a code for each error would use up the host's.
// So the cause is printed if the handler is about to end the job, and is otherwise kept for MPI_Error_string.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "layer.h"

static __thread char cause[512];
static __thread int raised; // the class that went with the cause, or MPI_SUCCESS

void set_cause(c_string text) {
    snprintf(cause, sizeof cause, "%s", text);
    raised = MPI_SUCCESS;
}

enum error_class fault(enum error_class error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    raised = MPI_SUCCESS;
    return error;
}

int mpi_class(enum error_class error) {
#define CLASS_CASE(name) \
    case CLASS_##name: return MPI_ERR_##name;
    switch (error) {
        ERROR_CLASSES(CLASS_CASE)
    case CLASS_NONE: return MPI_SUCCESS;
    case CLASS_PROC_ABORTED:
#ifdef MPI_ERR_PROC_ABORTED
        return MPI_ERR_PROC_ABORTED;
#endif
    default: return MPI_ERR_OTHER;
    }
}

void print_cause(const char *routine) {
    int rank;
    if (host_running() && PMPI_Comm_rank(MPI_COMM_WORLD, &rank) == MPI_SUCCESS)
        fprintf(stderr, "farside: %s on rank %d: %s\n", routine, rank, cause);
    else
        fprintf(stderr, "farside: %s: %s\n", routine, cause);
}

// announce consumes the handler.
static int announce(const char *routine, MPI_Errhandler handler, enum error_class error) {
    bool fatal = handler == MPI_ERRORS_ARE_FATAL;
#ifdef MPI_ERRORS_ABORT
    fatal = fatal || handler == MPI_ERRORS_ABORT;
#endif
    if (fatal) print_cause(routine);
    PMPI_Errhandler_free(&handler);
    return raised = mpi_class(error);
}

int raise_on_comm(const char *routine, MPI_Comm comm, enum error_class error) {
    MPI_Errhandler handler;
    PMPI_Comm_get_errhandler(comm, &handler);
    int code = announce(routine, handler, error);
    PMPI_Comm_call_errhandler(comm, code);
    return code;
}

// MPI 4 moved the errors that belong to no object from the world's handler to that of MPI_COMM_SELF.
// MPICH still turns to the world's if the program has set only that one.
static MPI_Comm default_comm(void) {
    MPI_Errhandler handler;
    PMPI_Comm_get_errhandler(MPI_COMM_SELF, &handler);
    bool unset = handler == MPI_ERRORS_ARE_FATAL;
    PMPI_Errhandler_free(&handler);
    return unset ? MPI_COMM_WORLD : MPI_COMM_SELF;
}

// w is NULL for a call that has no window.
int raise_error(const char *routine, struct window *w, enum error_class error) {
    if (!w || !w->go) return raise_on_comm(routine, default_comm(), error);
    MPI_Errhandler handler;
    MPI_Win twin = w->twin;
    PMPI_Win_get_errhandler(twin, &handler);
    int code = announce(routine, handler, error);
    PMPI_Win_call_errhandler(twin, code);
    return code;
}

int MPI_Error_string(int code, char *text, int *length) {
    int error = PMPI_Error_string(code, text, length);
    if (error == MPI_SUCCESS && code != MPI_SUCCESS && code == raised) {
        snprintf(text + *length, MPI_MAX_ERROR_STRING - *length, " (Farside's last: %s)", cause);
        *length = (int)strlen(text);
    }
    return error;
}

void die(const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "farside: %s\n", text);
    if (host_running()) PMPI_Abort(MPI_COMM_WORLD, 1);
    _exit(1);
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) die("there is no memory for %zu items of %zu bytes", count, size);
    return memory;
}
