// What a program that was compiled for checking knows of libfarside.so. It finds this by name as it starts, so it
// also runs without the library. The name changes whenever the layout does.
#ifndef FARSIDE_HOOKS_H
#define FARSIDE_HOOKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FARSIDE_HOOKS farside_check_hooks_v1
#define FARSIDE_HOOKS_NAME "farside_check_hooks_v1"

// The filter has a byte for each page, modulo 1 GiB. It is set for good once the checker has taken an interest in a
// page: one that is symmetric, or in a window, or has been lent to an operation.
enum { FILTER_PAGE_BITS = 12, FILTER_PAGES = 1 << 18 };

static inline size_t filter_index(uintptr_t addr) { return (addr >> FILTER_PAGE_BITS) % FILTER_PAGES; }

struct check_hooks {
    const uint8_t *filter;
    // access takes one of the program's loads or stores. pc is the address to which its hook returns.
    void (*access)(uintptr_t addr, size_t bytes, bool write, uintptr_t pc);
    // saw follows an atomic load of the program's own, which may have read a flag.
    void (*saw)(const volatile void *addr, size_t bytes);
};

#endif
