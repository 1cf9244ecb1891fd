// The program's buffered output.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>

#include "process.h"
#include "routine.h"

const char *farside_launched_as(void) {
    static const char *const names[] = {"FARSIDE_RANK", "PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"};
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *rank = getenv(names[i]);
        if (rank && *rank) return rank;
    }
    return NULL;
}

// A launcher gives its ranks a pipe, to which the C library would write only whole blocks: a line would be late, and
// lost in a crash. The program can still choose otherwise, and an unbuffered stream stays so.
__attribute__((constructor)) static void buffer_by_line(void) {
    if (!farside_launched_as() || __fbufsize(stdout) == 1) return;
    setvbuf(stdout, NULL, _IOLBF, 0);
    fflush(stdout);
}

// Flushing every stream waits for a thread that is blocked reading one, so the two that matter most go first.
void farside_flush_streams(void) {
    fflush(stdout);
    fflush(stderr);
    fflush(NULL);
}
