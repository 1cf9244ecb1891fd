// The checks of the slow path, which say what is wrong with an argument.
#include <stdarg.h>
#include <stdio.h>

#include "direct.h"

void farside_misuse(routine_name routine, const char *format, ...) {
    char message[256];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    farside_go_fail(routine, message);
    __builtin_unreachable();
}

void farside_check_running(routine_name routine) {
    if (!running()) farside_misuse(routine, "called before shmem_init or after shmem_finalize");
}

struct farside_ctx *farside_check_context(routine_name routine, shmem_ctx_t ctx) {
    farside_check_running(routine);
    if (ctx == SHMEM_CTX_INVALID) farside_misuse(routine, "the context is SHMEM_CTX_INVALID");
    if (context_of(ctx)->npes == 0) farside_misuse(routine, "the context has been destroyed");
    return context_of(ctx);
}

void farside_check_pe(routine_name routine, const struct farside_ctx *c, int pe) {
    if ((unsigned)pe >= c->npes)
        farside_misuse(routine, "there is no PE %d: the %s has PEs 0 to %u", pe, c->world_pe ? "context's team" : "job", c->npes - 1);
}

void farside_check_symmetric(routine_name routine, const void *addr, size_t bytes) {
    if (segment_of(addr, bytes) != SEGMENTS) return;
    if (segment_of(addr, 1) != SEGMENTS) farside_misuse(routine, "%zu bytes at %p run past the end of symmetric memory", bytes, addr);
    if (farside_is_constant(addr, 1)) farside_misuse(routine, "%p is the address of a constant", addr);
    farside_misuse(routine, "%p is not a symmetric address: use the symmetric heap, or a global or static variable of the executable", addr);
}

void farside_check_aligned(routine_name routine, const void *addr, size_t width) {
    if ((uintptr_t)addr % width != 0) farside_misuse(routine, "%p is not aligned to %zu bytes", addr, width);
}
