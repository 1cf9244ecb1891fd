/* Every accumulate in C gives the bits that Go's does. */
#include "direct.h"

#include <stdint.h>

enum { BYTES = 16 * 203 }; /* no whole number of long vectors */

static unsigned char before[BYTES], *operands, fetched[2][BYTES + 16], after[2][BYTES];
static _Alignas(32) unsigned char room[BYTES + 16]; /* operands have a kernel for each of these two alignments */
static MPI_Datatype type;
static MPI_Op op;
static int count;
static MPI_Aint at;

/* Half the numbers are zeros, extremes, infinities, denormals, or quiet and signalling NaNs, of either sign. */
static void fill(unsigned char *bytes, int width) {
    static const uint64_t narrow[] = {0, 0, 1, 0x7f, 0x7fffffff, 0x7f800000, 0x7f800123, 0x7fc00456, 0x3f800000};
    static const uint64_t wide[] = {0, 0, 1, 0x7f, INT64_MAX, 0x7ffULL << 52, 0x7ffULL << 52 | 0x123, 0xfffULL << 51 | 0x456, 0x3ffULL << 52};
    for (int i = 0; i < BYTES; i++) bytes[i] = random();
    for (int i = 0; i < BYTES; i += width) {
        uint64_t edge = (width == 8 ? wide : narrow)[random() % COUNT(wide)] ^ (uint64_t)(random() % 2) << (8 * width - 1);
        if (random() % 2) memcpy(bytes + i, &edge, width);
    }
}

/* A result buffer with room to spare is left to Go. */
static void accumulate(int spare) {
    store(at, before, BYTES);
    MPI_Get_accumulate(operands, count, type, fetched[spare], count + spare, type, peer, at, count, type, op, win);
    MPI_Win_flush(peer, win);
    load(after[spare], at, BYTES);
}

static void in_c(void) { accumulate(0); }
static void in_go(void) { accumulate(1); }

void check_kernels(void) {
    MPI_Op ops[] = {MPI_REPLACE, MPI_NO_OP, MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR};
    enum { ANY = 03, COMPLEX = 07, FLOAT = 077, LOGICAL = 0703, BITS = 07003, INTEGER = 07777 };
    struct {
        MPI_Datatype type;
        int width, ops;
    } cases[] = {
        {MPI_INT8_T, 1, INTEGER},          {MPI_INT16_T, 2, INTEGER},          {MPI_INT32_T, 4, INTEGER},  {MPI_INT64_T, 8, INTEGER},
        {MPI_UINT8_T, 1, INTEGER},         {MPI_UINT16_T, 2, INTEGER},         {MPI_UINT32_T, 4, INTEGER}, {MPI_UINT64_T, 8, INTEGER},
        {MPI_FLOAT, 4, FLOAT},             {MPI_DOUBLE, 8, FLOAT},             {MPI_C_BOOL, 1, LOGICAL},   {MPI_BYTE, 1, BITS},
        {MPI_C_FLOAT_COMPLEX, 4, COMPLEX}, {MPI_C_DOUBLE_COMPLEX, 8, COMPLEX}, {MPI_2INT, 4, ANY},         {MPI_LONG_DOUBLE, 8, ANY},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        for (int turn = 0; turn < 2 * COUNT(ops); turn++) {
            int j = turn / 2;
            if (!(cases[i].ops >> j & 1)) continue;
            type = cases[i].type, op = ops[j], at = random() % (2 * SPAN), operands = room + turn % 2 * 16;
            MPI_Type_size(type, &count);
            count = BYTES / count;
            fill(before, cases[i].width), fill(operands, cases[i].width);
            CHECK(!enters_go(in_c) && enters_go(in_go));
            int same = memcmp(after[0], after[1], BYTES) == 0 && memcmp(fetched[0], before, BYTES) == 0;
            if (!same) fprintf(stderr, "type %d, operation %d\n", i, j);
            CHECK(same);
        }
    }
}
