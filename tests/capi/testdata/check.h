/* What the test programs share. The lists of types are the specification's, written apart from the library's table. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                                 \
    do {                                                                                                 \
        if (!(condition)) {                                                                              \
            fprintf(stderr, "%s:%d: %s: PE %d: not true: %s\n", __FILE__, __LINE__, __func__, me, #condition); \
            shmem_global_exit(1);                                                                        \
        }                                                                                                \
    } while (0)

#define BITWISE_AMO_TYPES(X)                                                                       \
    X(uint, unsigned) X(ulong, unsigned long) X(ulonglong, unsigned long long) X(int32, int32_t) \
    X(int64, int64_t) X(uint32, uint32_t) X(uint64, uint64_t)
#define AMO_TYPES(X) BITWISE_AMO_TYPES(X) X(int, int) X(long, long) X(longlong, long long) X(size, size_t) X(ptrdiff, ptrdiff_t)
#define WAIT_TYPES(X) AMO_TYPES(X) X(short, short) X(ushort, unsigned short)
#define INTEGER_TYPES(X)                                                                        \
    WAIT_TYPES(X) X(char, char) X(schar, signed char) X(uchar, unsigned char) X(int8, int8_t) \
    X(int16, int16_t) X(uint8, uint8_t) X(uint16, uint16_t)
#define RMA_TYPES(X) INTEGER_TYPES(X) X(float, float) X(double, double) X(longdouble, long double)

static int me, npes, right, left;

static inline void begin(void) {
    shmem_init();
    me = shmem_my_pe();
    npes = shmem_n_pes();
    right = (me + 1) % npes;
    left = (me + npes - 1) % npes;
}

/* The harness counts these lines, so that a program which ends early does not pass. */
static inline int end(void) {
    shmem_finalize();
    puts("ok");
    return 0;
}
