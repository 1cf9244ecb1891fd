// MPI_Alloc_mem, whose memory other ranks on the host can map.
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "layer.h"

// The kernel reads only ordinary pages for this call, whichever vendor's driver holds the others.
// Where a sandbox forbids the call, the memory is taken to be ordinary.
bool cpu_reaches(const void *address) {
    char byte;
    struct iovec local = {&byte, 1}, remote = {(void *)address, 1};
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == 1 || errno != EFAULT;
}

// Freeing a large block gives its pages back to the kernel. The host may have sent from them, and have cached their
// registration with a network card: it learns that such pages go by watching calls like this one.
// The mapping is shared, so the call itself loses no data.
void forget_pages(void *base, size_t bytes) {
    enum { LEAST = 128 << 10 };
    if (bytes < LEAST) return;
    uintptr_t page = getpagesize(), first = ((uintptr_t)base + page - 1) & -page, end = ((uintptr_t)base + bytes) & -page;
    madvise((void *)first, end - first, MADV_DONTNEED);
}

int MPI_Alloc_mem(MPI_Aint size, MPI_Info info, void *baseptr) {
    if (size < 0 || !baseptr || !host_running()) return PMPI_Alloc_mem(size, info, baseptr);
    struct info packed = pack_info(info);
    const char *asked = info_value(packed, "mpi_minimum_memory_alignment");
    int64_t alignment = asked ? strtoll(asked, NULL, 10) : 0;
    bool for_host = wants_device_memory(packed) || info_value(packed, "bind_gpu_device");
    free(packed.text);
    if (for_host) return PMPI_Alloc_mem(size, info, baseptr);
    load_go();
    return outcome(__func__, NULL, GO(alloc_mem, size, alignment > 0 && !(alignment & (alignment - 1)) ? alignment : 1, baseptr));
}

int MPI_Free_mem(void *base) {
    bool ours = false;
    struct part surplus = {0};
    enum error_class error = go_loaded() ? GO(free_mem, base, &ours, &surplus) : CLASS_NONE;
    if (!ours) return PMPI_Free_mem(base);
    if (surplus.base) {
        forget_pages(surplus.base, surplus.bytes);
        error = GO(discard_mem, surplus.base, surplus.bytes);
    }
    return outcome(__func__, NULL, error);
}
