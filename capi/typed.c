// The typed and sized families.
#include "direct.h"

#include "generated/definitions.h"

ROUTINE(long, shmem_swap, long *dest, long value, int pe) {
    return FETCHING_AMO(long, SHMEM_CTX_DEFAULT, AMO_SWAP, dest, value, 0, pe);
}
