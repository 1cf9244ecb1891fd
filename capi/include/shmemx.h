/* Farside's extensions to OpenSHMEM. */
#ifndef FARSIDE_SHMEMX_H
#define FARSIDE_SHMEMX_H

#include "shmem.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Both routines are one-sided and return at once. dest and counter are symmetric.
 * source may be reused after shmem_quiet. */

/* Block j of source, of size bytes, lands as block shmem_my_pe() of dest on PE j, whose counter then rises by one.
 * When every PE calls it, every counter rises by shmem_n_pes(). */
void shmemx_alltoall_global_nb(void *dest, const void *source, size_t size, long *counter);

/* Only the source calls it. Every PE of the team, the caller too, gets size bytes in dest and then has its counter
 * raised by one. It returns nonzero for SHMEM_TEAM_INVALID. */
int shmemx_broadcast_counter_nb(shmem_team_t team, void *dest, const void *source, size_t size, long *counter);

#ifdef __cplusplus
}
#endif

#endif
