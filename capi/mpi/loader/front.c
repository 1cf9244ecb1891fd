// This is libfarside-mpi.so, the library that a program preloads or links. It stands in front of the layer, which is
// built from the directory above, and it depends on no MPI. So a script that starts the program, or a child that inherits
// LD_PRELOAD, loads nothing more, and the program gets the MPI library that it would have got anyway.
//
//  1. The farside command compiles the layer, and lists in routines.h the MPI routines that it defines.
//  2. This library exports each as a jump, under its PMPI_ name too. That is the name by which MPI's Fortran bindings
//     call C, and by which a profiler passes a call on. Neither may reach the host with a window of ours.
//  3. The first call, normally MPI_Init, finds the program's MPI, which Python may have opened only just now.
//     It ends the program if that is not the one that the layer was built for. Otherwise it opens the layer.
//  4. The layer's own calls by those PMPI_ names must reach the host. The linker sends them through host.c.
//
// farside mpi --check preloads another build of this, libfarside-mpi-check.so, which also takes the routines of ../check.c.
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jumps.h"
#include "loaded.h"
#include "routines.h"

// Every MPI has this routine, and the layer leaves it alone.
#define HOST_ROUTINE "PMPI_Get_library_version"

#define PROFILED_JUMP(name) SLOT(name) JUMP(name, name) JUMP(P##name, name)
#define PLAIN_JUMP(name) SLOT(name) JUMP(name, name)
STANDARD_ROUTINES(PROFILED_JUMP)
STARTING_ROUTINES(PROFILED_JUMP)
OTHER_ROUTINES(PLAIN_JUMP)

#ifdef CHECKED_ROUTINES
#include "../../checked/hooks.h"
CHECKED_ROUTINES(PROFILED_JUMP)

// A program that was compiled for checking looks for these before libfarside.so is loaded, which then fills them in.
static uint8_t nothing_watched[FILTER_PAGES];
struct check_hooks FARSIDE_HOOKS = {.filter = nothing_watched};
#endif

static __attribute__((noreturn, format(printf, 1, 2))) void refuse(const char *format, ...) {
    char reason[3 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    fflush(NULL);
    dprintf(STDERR_FILENO, "farside: %s: %s\n", program_invocation_short_name, reason);
    _exit(1);
}

static const char *file_of(void *address) {
    Dl_info info;
    return dladdr(address, &info) ? info.dli_fname : "?";
}

// The directory is found while loading, since this library's name may be relative to one that the program then leaves.
static char directory[PATH_MAX];

static __attribute__((constructor)) void find_directory(void) {
    if (!*directory && realpath(file_of(directory), directory)) *strrchr(directory, '/') = '\0';
}

// A library's soname stands for its ABI, so the program's MPI must be loaded under a name that the layer links with.
static const char *find_host(void) {
    static const char *const needed[] = {LAYER_NEEDS};
    void *routine = loaded_symbol(HOST_ROUTINE);
    if (!routine) refuse("it called MPI, but has loaded no MPI library");
    for (size_t i = 0; i < sizeof needed / sizeof *needed; i++)
        if (symbol_in(needed[i], HOST_ROUTINE) == routine) return file_of(routine);
    refuse("this program's MPI is %s, but Farside's layer was built for another, by %s. Name the program's own with --mpicc",
           file_of(routine), LAYER_MPICC);
}

// leave_preload takes this library out of LD_PRELOAD, since what an MPI program starts is no rank of its job, and may
// use another MPI. It blanks the entry in place, because setenv is not safe beside other threads.
static void leave_preload(void) {
    const char *self = file_of(directory);
    for (char *entry = getenv("LD_PRELOAD"); entry && *entry; entry += strspn(entry, ": ")) {
        size_t length = strcspn(entry, ": ");
        if (length == strlen(self) && memcmp(entry, self, length) == 0) memset(entry, entry[length] ? ' ' : '\0', length);
        entry += length;
    }
}

static void not_in_host(void) { refuse("it called a routine that its MPI library does not have"); }

static void *or_refusal(void *address) { return address ? address : (void *)not_in_host; }

static void fill_slots(void) {
    const char *host = find_host();
    find_directory(); // another library's constructor may call MPI before ours has run
    char path[sizeof directory + sizeof LAYER_FILE];
    snprintf(path, sizeof path, "%s/" LAYER_FILE, directory);
    void *layer = dlopen(path, RTLD_NOW);
    if (!layer) refuse("Farside's layer, built by %s, does not load with this program's MPI, %s: %s", LAYER_MPICC, host, dlerror());
    leave_preload();
#define FROM_LAYER(name) set_slot(&slot_##name, dlsym(layer, #name));
#define FROM_HOST(name) set_slot(&slot_##name, or_refusal(symbol_in(host, #name)));
    STANDARD_ROUTINES(FROM_LAYER)
    OTHER_ROUTINES(FROM_LAYER)
    STARTING_ROUTINES(FROM_HOST)
#ifdef CHECKED_ROUTINES
#define CHECKED(name) \
    *(void **)dlsym(layer, "farside_next_" #name) = or_refusal(dlsym(layer, #name)); \
    set_slot(&slot_##name, dlsym(layer, "farside_checked_" #name));
    CHECKED_ROUTINES(CHECKED)
#endif
}
