// What Go tells the direct path of a window. internal/foreign describes each field.
#ifndef FARSIDE_MPI_DIRECT_BRIDGE_H
#define FARSIDE_MPI_DIRECT_BRIDGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../area.h"
#include "../generated/window.h"

// A gate leads to a rank's segment while the direct path is open, and is otherwise NULL.
typedef struct control *const *gate_address;

struct direct_target {
    uint32_t *epoch;
    gate_address gate;
    int64_t offset;
    uint64_t size, unit;
    const struct lookups *const *lookups;
    gate_address lock_gate;
    int64_t lock_offset;
    gate_address owner_gate;
    uint64_t key;
    uint32_t holder;
    uint32_t boxless; // C's own count of the operations that have found owner_gate shut
};

// One that is zeroed leaves every call to Go.
struct direct_window {
    uint32_t first, count;
    struct direct_target *targets; // from malloc
    uint32_t *epoch;
    const int64_t *const *busy;
    gate_address healthy;
    uint32_t holder;
    bool unserved;

    struct area_layout area; // zeroed if every fence is Go's
    uint64_t fence_signature;
    uint32_t *in_collective;
};

#endif
