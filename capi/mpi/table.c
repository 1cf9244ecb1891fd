// The writing side of the tables that layer.h describes.
#include <stdlib.h>
#include <string.h>

#include "layer.h"

// CLAIMED is the key of no handle, since a handle is never the complement of 1.
enum { CLAIMED = 1 };

void *table_claim(struct table *table, uintptr_t key, size_t size) {
    struct entry **chain = &table->chain[chain_of(key)], *e;
    for (e = __atomic_load_n(chain, __ATOMIC_ACQUIRE); e; e = e->next) {
        uintptr_t vacant = 0;
        if (__atomic_compare_exchange_n(&e->key, &vacant, CLAIMED, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
            memset(e + 1, 0, size - sizeof *e);
            return e;
        }
    }
    e = allocate(1, size);
    e->key = CLAIMED;
    e->next = __atomic_load_n(chain, __ATOMIC_ACQUIRE);
    while (!__atomic_compare_exchange_n(chain, &e->next, e, true, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {}
    return e;
}
