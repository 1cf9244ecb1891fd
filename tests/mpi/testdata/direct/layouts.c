/* Strided operations in C move what the host's MPI_Pack and MPI_Unpack do. Each datatype is made, used once and freed. */
#include "direct.h"

enum { INTS = 30000, ROUNDS = 120 };

struct side {
    MPI_Datatype type;
    int count;
};

/* any_side returns some layout of a * b * c ints. */
static struct side any_side(const int factors[3]) {
    int first = random() % 3, parts[3], sizes[3], starts[3];
    for (int i = 0; i < 3; i++) parts[i] = factors[(first + i) % 3], starts[i] = random() % 2, sizes[i] = starts[i] + parts[i] + random() % 2;
    struct side s = {.count = 1};
    switch (random() % 4) {
    case 0: MPI_Type_contiguous(parts[0], MPI_INT, &s.type), s.count = parts[1] * parts[2]; break;
    case 1: MPI_Type_vector(parts[0], parts[1], sizes[1], MPI_INT, &s.type), s.count = parts[2]; break;
    case 2: MPI_Type_create_subarray(2, sizes, parts, starts, MPI_ORDER_FORTRAN, MPI_INT, &s.type), s.count = parts[2]; break;
    default: MPI_Type_create_subarray(3, sizes, parts, starts, MPI_ORDER_C, MPI_INT, &s.type);
    }
    MPI_Type_commit(&s.type);
    return s;
}

static void pack(int *packed, const int *memory, struct side s) { MPI_Pack(memory, s.count, s.type, packed, 4 * INTS, &(int){0}, MPI_COMM_SELF); }
static void unpack(int *memory, const int *packed, struct side s) { MPI_Unpack(packed, 4 * INTS, &(int){0}, memory, s.count, s.type, MPI_COMM_SELF); }

static void one_round(int verb) {
    static int origin[INTS], result[INTS], target[INTS], want_result[INTS], want_target[INTS], operands[INTS], old[INTS];
    int factors[3] = {1 + random() % 4, 1 + random() % 12, 1 + random() % 300};
    struct side o = any_side(factors), r = any_side(factors), t = any_side(factors);
    MPI_Aint at = random() % SPAN; /* so that some elements straddle two spans */
    for (int i = 0; i < INTS; i++) origin[i] = i, want_target[i] = i << 15, result[i] = want_result[i] = -1;
    store(at, want_target, sizeof target);

    pack(operands, origin, o), pack(old, want_target, t);
    if (verb >= 2)
        for (int i = 0; i < factors[0] * factors[1] * factors[2]; i++) operands[i] += old[i];
    if (verb != 1) unpack(want_target, operands, t);
    if (verb % 2) unpack(want_result, old, r);

    if (verb == 0) MPI_Put(origin, o.count, o.type, peer, at, t.count, t.type, win);
    if (verb == 1) MPI_Get(result, r.count, r.type, peer, at, t.count, t.type, win);
    if (verb == 2) MPI_Accumulate(origin, o.count, o.type, peer, at, t.count, t.type, MPI_SUM, win);
    if (verb == 3) MPI_Get_accumulate(origin, o.count, o.type, result, r.count, r.type, peer, at, t.count, t.type, MPI_SUM, win);
    MPI_Type_free(&o.type), MPI_Type_free(&r.type), MPI_Type_free(&t.type);
    MPI_Win_flush(peer, win);
    load(target, at, sizeof target);
    CHECK(memcmp(target, want_target, sizeof target) == 0 && memcmp(result, want_result, sizeof result) == 0);
}

static void all_rounds(void) {
    for (int i = 0; i < ROUNDS; i++) one_round(i % 4);
}

void check_layouts(void) { CHECK(!enters_go(all_rounds)); }
