// What the library's C and Go halves both know.
#ifndef FARSIDE_SHARED_H
#define FARSIDE_SHARED_H

#include <stdbool.h>

#include "include/shmem.h"

#include "area.h"
#include "generated/watch.h"

#pragma GCC visibility push(hidden)

// cgo has no const, so its prototypes for Go's exports use these.
typedef const char *routine_name;
typedef const void *const_pointer;

// A team_id is a shmem_team_t, which is a number that Go must not take for a pointer.
typedef uintptr_t team_id;
enum { INVALID_TEAM, WORLD_TEAM, SHARED_TEAM };

struct span {
    char *base;
    size_t size;
};

enum segment { HEAP, GLOBALS, SEGMENTS };

// A peer is one PE's memory as this process maps it. Go fills it in on the first slow call to that PE,
// and again after farside status has emptied it for a moment.
struct peer {
    char *base[SEGMENTS]; // NULL while operations must go through Go; stored after watch and own_base
    const struct watch *watch;
    uint64_t own_base[SEGMENTS]; // where the PE itself has each segment
    uint32_t asked;              // Go has been asked
    char padding[20];            // to a power of two, which is quicker to index
};

// A context is never freed, so that a stale handle is reported and corrupts nothing.
struct farside_ctx {
    unsigned npes;       // 0 once destroyed, and for the default context outside init and finalize
    const int *world_pe; // by PE of its team; NULL for the world
    team_id team;
    uintptr_t handle; // Go's half

    // issued rises after Go has taken an operation that a quiet must complete. completed is a value that issued had
    // before some quiet. While they are equal, ordering needs no call into Go.
    uint64_t issued, completed;
};

enum { AREAS = 16, SIGNATURES = 64 };
struct known_signature {
    uint64_t arguments, packed;
};

// An area is what collective.c keeps of a team. Whoever is in a collective of the team owns the signatures.
struct area {
    struct area_layout layout;
    struct known_signature signatures[SIGNATURES];
};

// Go writes the job during init, finalize and allocation, and as teams come and go. C only reads it, but for the signatures.
struct job {
    struct farside_ctx ctx; // the default one
    struct peer *peers;     // by world PE
    struct span segment[SEGMENTS];
    uint32_t nic_atomics; // some word must be reached through the NIC, so all atomics go through Go
    int my_pe, n_pes;
    bool polls;          // a waiter must call Go, to help messages along or to hear of a loss that does not end the job
    bool oversubscribed; // there are more PEs than CPUs
    bool globals_served; // other PEs reach this one's variables by messages
    bool mixed_programs; // the PEs do not all run the same executable

    uint64_t area_keys[AREAS]; // the group that each area belongs to, or 0; stored after the area
    struct area areas[AREAS];
};
extern struct job farside_job;

enum { EVERY_PE = -1 };

enum mode { BLOCKING, NONBLOCKING };

enum amo_op { AMO_LOAD, AMO_SWAP, AMO_COMPARE_SWAP, AMO_ADD, AMO_AND, AMO_OR, AMO_XOR };
enum amo_result { DISCARDED, RETURNED, STORED_LATER };
struct amo {
    enum amo_op op;
    enum amo_result result;
    size_t width;
    uint64_t operand, compare;
    void *fetch; // for STORED_LATER
};

// Strides are in elements of size bytes.
struct strides {
    size_t size;
    ptrdiff_t dst, src;
    size_t block, count;
};

// A group names the members of a collective: a team, or else an active set.
struct group {
    team_id team;
    bool active_set;
    int start, log_stride, size;
};

enum number { SIGNED, UNSIGNED, REAL, LONG_DOUBLE, COMPLEX };
struct element {
    uint32_t size;
    enum number number;
};
enum reduce_op { OP_AND, OP_OR, OP_XOR, OP_MAX, OP_MIN, OP_SUM, OP_PROD };
enum extent { TOTAL, INSCAN, EXSCAN };
struct reduction {
    size_t size;
    enum number number;
    enum reduce_op op;
    enum extent extent;
};
void farside_reduce_long_doubles(enum reduce_op op, void *acc, const void *in, size_t n);

enum quantifier { ALL, ANY, SOME };
struct wait_set {
    const void *ivars;
    size_t count, width;
    bool is_signed;
    enum quantifier quantifier;
    size_t *indices;
    const int *status;
    int cmp;
    const void *values;
    size_t values_step; // 1 if each variable has its own value, else 0

    size_t result; // what the routine returns
    size_t next;   // for ALL: the first variable not yet seen satisfied
    uint64_t seen; // the last value read
};
// farside_satisfied looks at the variables once, and sets result.
bool farside_satisfied(struct wait_set *w);

// The executable's variables are in a memfd, or else stay where they are and are served by messages.
struct globals {
    struct span span;
    int fd;               // or -1
    const char *obstacle; // what kept them out of a memfd
    int error;            // an errno, if they cannot be symmetric at all
};
struct globals farside_globals(void);

// farside_build_id returns what the linker stamped on the executable, which may be nothing.
struct span farside_build_id(void);

// farside_launched_as returns this process's rank as its launcher wrote it, or NULL if it has no launcher.
const char *farside_launched_as(void);

// farside_may_act_elsewhere reports that the program could still do something while one of its threads waits:
// it has a second thread, a child process or a signal handler.
bool farside_may_act_elsewhere(void);

// farside_claim_exit returns only in the first thread to call it. The others sleep until the process has ended.
void farside_claim_exit(void);
void farside_flush_streams(void);

#pragma GCC visibility pop

#endif
