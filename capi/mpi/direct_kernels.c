// The loops of the direct path. Their arithmetic gives the same bits as internal/apply, NaNs included.
//
// It is written in vectors, because compilers do not vectorise at -O2. The end of a row is done in vectors of one lane.
#include "direct.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

// Each operation takes two vectors of type V, whose lanes are masks in type M.
#define SELECT(mask, a, b) ((V)(((M)(mask) & (M)(a)) | (~(M)(mask) & (M)(b))))
#define TRUTH(mask) ((V)(mask) & 1)

#define SUM(a, b) (a + b)
#define PROD(a, b) (a * b)
#define MINIMUM(a, b) SELECT(a < b, a, b)
#define MAXIMUM(a, b) SELECT(a > b, a, b)
#define LAND(a, b) TRUTH((a != 0) & (b != 0))
#define LOR(a, b) TRUTH((a | b) != 0)
#define LXOR(a, b) TRUTH((a != 0) ^ (b != 0))
#define BAND(a, b) (a & b)
#define BOR(a, b) (a | b)
#define BXOR(a, b) (a ^ b)

// A result that is a NaN is the first NaN among the operands. A processor's choice between two would depend on the order
// in which the compiler has placed them, so the second counts only if the first is a number.
#define UNLESS_NAN(a, b) ((V)((M)(a == a) & (M)b))
// A NaN that comes from numbers is negative, as x86 makes it.
#ifdef __x86_64__
#define CANONICAL(result, a, b) (result)
#else
#define CANONICAL(result, a, b) ((V)((M)(result) | ((M)((result) != (result)) & (M)(a == a) & (M)(b == b) & (M) - (V){0})))
#endif
#define FLOAT_SUM(a, b) CANONICAL(a + UNLESS_NAN(a, b), a, b)
#define FLOAT_PROD(a, b) CANONICAL(a * UNLESS_NAN(a, b), a, b)
// A NaN wins, and -0 is less than +0.
#define FLOAT_MIN(a, b) SELECT(a < b, a, SELECT(b < a, b, SELECT(a == b, (M)a | (M)b, a + UNLESS_NAN(a, b))))
#define FLOAT_MAX(a, b) SELECT(a > b, a, SELECT(b > a, b, SELECT(a == b, (M)a & (M)b, a + UNLESS_NAN(a, b))))

#define WHOLE(vector, from) memcpy(&vector, from, sizeof vector)

#define STEPS(T, Mask, width, operation, load)                      \
    for (; at <= bytes - (int64_t)(width); at += (width)) {         \
        typedef T V __attribute__((vector_size(width)));            \
        typedef Mask M __attribute__((vector_size(width), unused)); \
        V a, b;                                                     \
        WHOLE(a, target + at), load(b, operands + at);              \
        a = operation(a, b);                                        \
        memcpy(target + at, &a, width);                             \
    }

#define KERNEL_PARAMETERS char *target, int64_t target_stride, const char *operands, int64_t stride, int64_t bytes, int64_t rows

#define KERNEL_OF(name, T, Mask, operation, on_one_lane, width, load, unrolling) \
    static void name(KERNEL_PARAMETERS) {                                        \
        for (; rows > 0; rows--, target += target_stride, operands += stride) {  \
            int64_t at = 0;                                                      \
            unrolling STEPS(T, Mask, width, operation, load)                     \
            STEPS(T, Mask, sizeof(T), on_one_lane, WHOLE)                        \
        }                                                                        \
    }
#define KERNEL(name, T, Mask, operation) KERNEL_OF(name, T, Mask, operation, operation, 16, WHOLE, )

#define INTEGER_KERNELS(bits)                                      \
    KERNEL(sum##bits, uint##bits##_t, int##bits##_t, SUM)          \
    KERNEL(prod##bits, uint##bits##_t, int##bits##_t, PROD)        \
    KERNEL(min_int##bits, int##bits##_t, int##bits##_t, MINIMUM)   \
    KERNEL(max_int##bits, int##bits##_t, int##bits##_t, MAXIMUM)   \
    KERNEL(min_uint##bits, uint##bits##_t, int##bits##_t, MINIMUM) \
    KERNEL(max_uint##bits, uint##bits##_t, int##bits##_t, MAXIMUM) \
    KERNEL(land##bits, uint##bits##_t, int##bits##_t, LAND)        \
    KERNEL(lor##bits, uint##bits##_t, int##bits##_t, LOR)          \
    KERNEL(lxor##bits, uint##bits##_t, int##bits##_t, LXOR)        \
    KERNEL(band##bits, uint##bits##_t, int##bits##_t, BAND)        \
    KERNEL(bor##bits, uint##bits##_t, int##bits##_t, BOR)          \
    KERNEL(bxor##bits, uint##bits##_t, int##bits##_t, BXOR)
INTEGER_KERNELS(8)
INTEGER_KERNELS(16)
INTEGER_KERNELS(32)
INTEGER_KERNELS(64)

#define FLOAT_KERNELS(T, Mask)            \
    KERNEL(sum_##T, T, Mask, FLOAT_SUM)   \
    KERNEL(prod_##T, T, Mask, FLOAT_PROD) \
    KERNEL(min_##T, T, Mask, FLOAT_MIN)   \
    KERNEL(max_##T, T, Mask, FLOAT_MAX)
FLOAT_KERNELS(float, int32_t)
FLOAT_KERNELS(double, int64_t)

#define LOGICAL_ROW(bits) [RMA_LAND] = land##bits, [RMA_LOR] = lor##bits, [RMA_LXOR] = lxor##bits
#define BITWISE_ROW(bits) [RMA_BAND] = band##bits, [RMA_BOR] = bor##bits, [RMA_BXOR] = bxor##bits
#define INTEGER_ROW(kind, bits) \
    {[RMA_SUM] = sum##bits, [RMA_PROD] = prod##bits, [RMA_MIN] = min_##kind##bits, [RMA_MAX] = max_##kind##bits, LOGICAL_ROW(bits), BITWISE_ROW(bits)}
#define FLOAT_ROW(T) {[RMA_SUM] = sum_##T, [RMA_PROD] = prod_##T, [RMA_MIN] = min_##T, [RMA_MAX] = max_##T}

kernel *direct_kernels[BASICS][RMA_OPS + 1] = {
    [BASIC_INT8] = INTEGER_ROW(int, 8),          [BASIC_UINT8] = INTEGER_ROW(uint, 8),
    [BASIC_INT16] = INTEGER_ROW(int, 16),        [BASIC_UINT16] = INTEGER_ROW(uint, 16),
    [BASIC_INT32] = INTEGER_ROW(int, 32),        [BASIC_UINT32] = INTEGER_ROW(uint, 32),
    [BASIC_INT64] = INTEGER_ROW(int, 64),        [BASIC_UINT64] = INTEGER_ROW(uint, 64),
    [BASIC_FLOAT32] = FLOAT_ROW(float),          [BASIC_FLOAT64] = FLOAT_ROW(double),
    [BASIC_COMPLEX64] = {[RMA_SUM] = sum_float}, [BASIC_COMPLEX128] = {[RMA_SUM] = sum_double},
    [BASIC_BOOL] = {LOGICAL_ROW(8)},             [BASIC_BYTE] = {BITWISE_ROW(8)},
};

// The last vector of a row may overlap the one before it.
#define COPY_KERNEL(name)                                                                                                     \
    static void name(KERNEL_PARAMETERS) {                                                                                     \
        typedef char V __attribute__((vector_size(SHORT_ROW), aligned(1), may_alias));                                        \
        for (int64_t last = bytes - SHORT_ROW; rows > 0; rows--, target += target_stride, operands += stride) {               \
            int64_t at = 0;                                                                                                   \
            for (; at + 3 * SHORT_ROW <= last; at += 4 * SHORT_ROW) {                                                         \
                const V *from = (const V *)(operands + at);                                                                   \
                V *to = (V *)(target + at), a = from[0], b = from[1], c = from[2], d = from[3];                               \
                to[0] = a, to[1] = b, to[2] = c, to[3] = d;                                                                   \
            }                                                                                                                 \
            for (; at < last; at += SHORT_ROW) *(V *)(target + at) = *(const V *)(operands + at);                             \
            if (at < bytes) *(V *)(target + last) = *(const V *)(operands + last);                                            \
        }                                                                                                                     \
    }
COPY_KERNEL(copy)
kernel *direct_copy = copy;

#ifdef __x86_64__
__attribute__((target("avx2"))) COPY_KERNEL(copy_avx2)

// malloc aligns to 16 bytes, so every other vector of its memory may straddle two cache lines. Loading the halves is quicker then.
#define IN_HALVES(vector, from) \
    (vector = (V)_mm256_insertf128_si256(_mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)(from))), _mm_loadu_si128((const __m128i *)(from) + 1), 1))

// Nearly all long accumulates are sums, so those are compiled for AVX2 too.
#define AVX2_KERNEL(name, T, Mask, operation, on_one_lane)                                                                          \
    __attribute__((target("avx2"))) KERNEL_OF(name##_whole, T, Mask, operation, on_one_lane, 32, WHOLE, _Pragma("GCC unroll 4"))      \
    __attribute__((target("avx2"))) KERNEL_OF(name##_halves, T, Mask, operation, on_one_lane, 32, IN_HALVES, _Pragma("GCC unroll 4")) \
    static void name(KERNEL_PARAMETERS) {                                                                                           \
        ((uintptr_t)operands % 32 == 16 ? name##_halves : name##_whole)(target, target_stride, operands, stride, bytes, rows);      \
    }
AVX2_KERNEL(sum32_avx2, uint32_t, int32_t, SUM, SUM)
AVX2_KERNEL(sum64_avx2, uint64_t, int64_t, SUM, SUM)

// Of two NaNs x86 keeps the first, so an addition whose operands the compiler cannot swap needs no mask.
#define ORDERED_SUM(instruction, a, b) __extension__({ V sum_; __asm__(instruction " %2, %1, %0" : "=x"(sum_) : "x"(a), "xm"(b)); sum_; })
#define SUM_FLOATS(a, b) ORDERED_SUM("vaddps", a, b)
#define SUM_DOUBLES(a, b) ORDERED_SUM("vaddpd", a, b)
AVX2_KERNEL(sum_float_avx2, float, int32_t, SUM_FLOATS, FLOAT_SUM)
AVX2_KERNEL(sum_double_avx2, double, int64_t, SUM_DOUBLES, FLOAT_SUM)

__attribute__((constructor)) static void choose_kernels(void) {
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2")) return;
    direct_copy = copy_avx2;
    direct_kernels[BASIC_INT32][RMA_SUM] = direct_kernels[BASIC_UINT32][RMA_SUM] = sum32_avx2;
    direct_kernels[BASIC_INT64][RMA_SUM] = direct_kernels[BASIC_UINT64][RMA_SUM] = sum64_avx2;
    direct_kernels[BASIC_FLOAT32][RMA_SUM] = direct_kernels[BASIC_COMPLEX64][RMA_SUM] = sum_float_avx2;
    direct_kernels[BASIC_FLOAT64][RMA_SUM] = direct_kernels[BASIC_COMPLEX128][RMA_SUM] = sum_double_avx2;
}
#endif
