// The symmetric heap.
#include "routine.h"

enum { ANY_ALIGNMENT = 1 };

// Every block is zeroed.
#define ALLOCATE(bytes, alignment, hints) ((void *)farside_go_allocate(__func__, bytes, alignment, hints))
#define REALLOCATE(ptr, bytes) ((void *)farside_go_reallocate(__func__, ptr, bytes))

ROUTINE(void *, shmem_malloc, size_t size) { return ALLOCATE(size, ANY_ALIGNMENT, 0); }
ROUTINE(void *, shmem_malloc_with_hints, size_t size, long hints) { return ALLOCATE(size, ANY_ALIGNMENT, hints); }
ROUTINE(void *, shmem_calloc, size_t count, size_t size) { return ALLOCATE(bytes_of(count, size), ANY_ALIGNMENT, 0); }
ROUTINE(void *, shmem_align, size_t alignment, size_t size) { return ALLOCATE(size, alignment, 0); }
ROUTINE(void *, shmem_realloc, void *ptr, size_t size) { return REALLOCATE(ptr, size); }
ROUTINE(void, shmem_free, void *ptr) { if (ptr) REALLOCATE(ptr, 0); }

ROUTINE(void *, shmalloc, size_t size) { return ALLOCATE(size, ANY_ALIGNMENT, 0); }
ROUTINE(void *, shmemalign, size_t alignment, size_t size) { return ALLOCATE(size, alignment, 0); }
ROUTINE(void *, shrealloc, void *ptr, size_t size) { return REALLOCATE(ptr, size); }
ROUTINE(void, shfree, void *ptr) { if (ptr) REALLOCATE(ptr, 0); }
