/* The profiling interface: a tool defines shmem_NAME itself, and reaches the library's as pshmem_NAME. */
#ifndef FARSIDE_PSHMEM_H
#define FARSIDE_PSHMEM_H

#include "shmem.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "generated/farside_profiled.h"

/* These names are overloaded in C++, so their types are spelled out. */
void pshmem_sync(int PE_start, int logPE_stride, int PE_size, long *pSync);
void pshmem_signal_add(uint64_t *sig_addr, uint64_t signal, int pe);
void pshmem_signal_set(uint64_t *sig_addr, uint64_t signal, int pe);
void pshmem_wait_until(long *ivar, int cmp, long cmp_value);
void pshmem_wait(long *ivar, long cmp_value);
long pshmem_swap(long *dest, long value, int pe);

#ifdef __cplusplus
}
#endif

#endif
