// A race whose calls go through the header's overloads, which the report must look past.
#include <shmem.h>

static long contested;

int main() {
    shmem_init();
    shmem_p(&contested, 1L, 0); // race: overload
    shmem_finalize();
}
