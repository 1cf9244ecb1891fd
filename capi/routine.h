// What every routine written in C needs.
#ifndef FARSIDE_ROUTINE_H
#define FARSIDE_ROUTINE_H

#include <string.h>

#include "_cgo_export.h"
#include "shared.h"

// ROUTINE begins the definition of a public routine, and gives it its profiling name too.
#define ROUTINE(result, name, ...)                               \
    extern __typeof__(name) p##name __attribute__((alias(#name))); \
    result(name)(__VA_ARGS__)

#define STRIDES(...) ((struct strides){__VA_ARGS__})
#define TEAM(handle) ((struct group){.team = (team_id)(handle)})
#define ACTIVE_SET(start, log_stride, size, sync) ((void)(sync), (struct group){INVALID_TEAM, true, start, log_stride, size})
#define NUMBER(T)                                                                                     \
    _Generic((T)0, float: REAL, double: REAL, long double: LONG_DOUBLE, float _Complex: COMPLEX,      \
             double _Complex: COMPLEX, default: __real__((T)-1) < 0 ? SIGNED : UNSIGNED)
#define ELEMENT(T) ((struct element){sizeof(T), NUMBER(T)})
#define BYTES ELEMENT(unsigned char)
#define REDUCTION(T, op, extent) ((struct reduction){sizeof(T), NUMBER(T), op, extent})
#define WAIT_SET(T, quantifier, ivars, count, ...) \
    (&(struct wait_set){ivars, count, sizeof(T), NUMBER(T) == SIGNED, quantifier, __VA_ARGS__, 0, 0, 0})

#pragma GCC visibility push(hidden)

// farside_misuse ends the job with one line that names the routine and this PE.
FARSIDE_NORETURN void farside_misuse(routine_name routine, const char *format, ...) __attribute__((cold, format(printf, 2, 3)));

// These end the job unless their arguments are valid.
void farside_check_running(routine_name routine);
struct farside_ctx *farside_check_context(routine_name routine, shmem_ctx_t ctx);
void farside_check_pe(routine_name routine, const struct farside_ctx *c, int pe);
void farside_check_symmetric(routine_name routine, const void *addr, size_t bytes);
void farside_check_aligned(routine_name routine, const void *addr, size_t width);

// farside_is_constant reports whether the bytes are among the executable's read-only ones, which every PE has alike.
bool farside_is_constant(const void *addr, size_t bytes);

void farside_put(routine_name routine, shmem_ctx_t ctx, void *dest, const void *source, size_t bytes, int pe, enum mode mode);
void farside_get(routine_name routine, shmem_ctx_t ctx, void *dest, const void *source, size_t bytes, int pe, enum mode mode);
void farside_put_strided(routine_name routine, shmem_ctx_t ctx, void *dest, const void *source, struct strides s, int pe);
void farside_get_strided(routine_name routine, shmem_ctx_t ctx, void *dest, const void *source, struct strides s, int pe);
void farside_put_signal(routine_name routine, shmem_ctx_t ctx, void *dest, const void *source, size_t bytes,
                        uint64_t *sig_addr, uint64_t signal, int sig_op, int pe, enum mode mode);

int farside_sync(routine_name routine, struct group g);
int farside_broadcast(routine_name routine, struct group g, struct element e, void *dest, const void *source, size_t n, int root);
int farside_fcollect(routine_name routine, struct group g, struct element e, void *dest, const void *source, size_t n);
int farside_reduce(routine_name routine, struct group g, void *dest, const void *source, size_t n, struct reduction r);

size_t farside_wait(routine_name routine, struct wait_set *w);
size_t farside_test(routine_name routine, struct wait_set *w);

#pragma GCC visibility pop

// bytes_of saturates, so that a count which overflows fails every bounds check.
INLINE size_t bytes_of(size_t count, size_t size) {
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

INLINE bool running(void) { return farside_job.ctx.npes != 0; }

// note_issued makes the context's next quiet or fence go through Go.
INLINE void note_issued(struct farside_ctx *c) { __atomic_fetch_add(&c->issued, 1, __ATOMIC_RELEASE); }

#endif
