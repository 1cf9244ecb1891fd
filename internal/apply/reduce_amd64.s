//go:build !race

#include "go_asm.h"
#include "textflag.h"

// Every kernel is entered with DI = dst, SI = a, DX = b, CX = n, R9 = rows,
// R10 = stride, R11 = bStride, and these constants.
#define ZERO Y12
#define ONES Y13
#define SIGNS Y14 // the top bit of each 64

// func combineAVX2(k kernel, dst, a, b *byte, n, rows, stride, bStride int64)
TEXT ·combineAVX2(SB), NOSPLIT|NOFRAME, $0-64
	MOVBLZX  k+0(FP), BX
	MOVQ     dst+8(FP), DI
	MOVQ     a+16(FP), SI
	MOVQ     b+24(FP), DX
	MOVQ     n+32(FP), CX
	MOVQ     rows+40(FP), R9
	MOVQ     stride+48(FP), R10
	MOVQ     bStride+56(FP), R11
	VPXOR    ZERO, ZERO, ZERO
	VPCMPEQB ZERO, ZERO, ONES
	VPSLLQ   $63, ONES, SIGNS
	LEAQ     entries<>(SB), R8
	MOVQ     (R8)(BX*8), R8
	JMP      R8

// A form computes Y0 = Y0 op Y1 from up to four instructions, and may use Y2 to Y4.

// Y0 is the first source, whose NaN the processor prefers.
#define DIRECT(OP, x, y, z) OP Y1, Y0, Y0

// The even and the odd bytes are multiplied as 16-bit words.
#define PRODUCT8(w, x, y, z) \
	VPMULLW   Y1, Y0, Y2;     \
	VPSRLW    $8, Y0, Y0;     \
	VPSRLW    $8, Y1, Y1;     \
	VPMULLW   Y1, Y0, Y0;     \
	VPSLLW    $8, Y0, Y0;     \
	VPSRLW    $8, ONES, Y3;   \
	VPBLENDVB Y3, Y2, Y0, Y0

// low*low + (high*low + low*high)<<32
#define PRODUCT64(w, x, y, z) \
	VPSRLQ   $32, Y0, Y2; \
	VPSRLQ   $32, Y1, Y3; \
	VPMULUDQ Y1, Y2, Y2;  \
	VPMULUDQ Y0, Y3, Y3;  \
	VPMULUDQ Y1, Y0, Y0;  \
	VPADDQ   Y3, Y2, Y2;  \
	VPSLLQ   $32, Y2, Y2; \
	VPADDQ   Y2, Y0, Y0

// Picks greater or otherwise by whether Y0 > Y1. The comparison is signed,
// and a bias of SIGNS makes it unsigned.
#define SELECT64(bias, greater, otherwise, z) \
	VPXOR     bias, Y0, Y2; \
	VPXOR     bias, Y1, Y3; \
	VPCMPGTQ  Y3, Y2, Y2;   \
	VBLENDVPD Y2, greater, otherwise, Y0

// PICK returns its second source on a tie, so merging both orders settles the
// sign of a zero. Where there is a NaN the sum gives the first one, made quiet.
#define EXTREME(PICK, MERGE, COMPARE, ADD) \
	PICK      Y1, Y0, Y2;     \
	PICK      Y0, Y1, Y3;     \
	MERGE     Y3, Y2, Y2;     \
	COMPARE   $3, Y1, Y0, Y4; \
	ADD       Y1, Y0, Y0;     \
	VPBLENDVB Y4, Y0, Y2, Y0

// MERGE leaves -1 where the answer is false and 0 where it is true; add one.
#define LOGICAL(EQUAL, MERGE, SUBTRACT, z) \
	EQUAL    ZERO, Y0, Y0; \
	EQUAL    ZERO, Y1, Y1; \
	MERGE    Y1, Y0, Y0;   \
	SUBTRACT ONES, Y0, Y0

#define STEP(at, FORM, w, x, y, z) \
	VMOVDQU at(SI)(AX*1), Y0; \
	VMOVDQU at(DX)(AX*1), Y1; \
	FORM(w, x, y, z);         \
	VMOVDQU Y0, at(DI)(AX*1)

// KERNEL defines a loop over each row, four vectors at a time and then one, and its entry.
#define KERNEL(name, number, FORM, w, x, y, z) \
DATA entries<>+(8*number)(SB)/8, $name<>(SB); \
TEXT name<>(SB), NOSPLIT|NOFRAME, $0; \
	MOVQ CX, BX;                \
row:                            \
	XORL AX, AX;                \
	ANDQ $-128, BX;             \
	JZ   rest;                  \
	PCALIGN $32;                \
four:                           \
	STEP(0, FORM, w, x, y, z);  \
	STEP(32, FORM, w, x, y, z); \
	STEP(64, FORM, w, x, y, z); \
	STEP(96, FORM, w, x, y, z); \
	SUBQ $-128, AX;             \
	CMPQ AX, BX;                \
	JB   four;                  \
	JMP  rest;                  \
one:                            \
	STEP(0, FORM, w, x, y, z);  \
	ADDQ $32, AX;               \
rest:                           \
	CMPQ AX, CX;                \
	JB   one;                   \
	ADDQ R10, DI;               \
	ADDQ R10, SI;               \
	ADDQ R11, DX;               \
	DECQ R9;                    \
	JNZ  row;                   \
	VZEROUPPER;                 \
	RET

KERNEL(sum8, const_sum8, DIRECT, VPADDB, _, _, _)
KERNEL(sum16, const_sum16, DIRECT, VPADDW, _, _, _)
KERNEL(sum32, const_sum32, DIRECT, VPADDD, _, _, _)
KERNEL(sum64, const_sum64, DIRECT, VPADDQ, _, _, _)
KERNEL(sumF32, const_sumF32, DIRECT, VADDPS, _, _, _)
KERNEL(sumF64, const_sumF64, DIRECT, VADDPD, _, _, _)

KERNEL(prod8, const_prod8, PRODUCT8, _, _, _, _)
KERNEL(prod16, const_prod16, DIRECT, VPMULLW, _, _, _)
KERNEL(prod32, const_prod32, DIRECT, VPMULLD, _, _, _)
KERNEL(prod64, const_prod64, PRODUCT64, _, _, _, _)
KERNEL(prodF32, const_prodF32, DIRECT, VMULPS, _, _, _)
KERNEL(prodF64, const_prodF64, DIRECT, VMULPD, _, _, _)

KERNEL(minI8, const_minI8, DIRECT, VPMINSB, _, _, _)
KERNEL(minI16, const_minI16, DIRECT, VPMINSW, _, _, _)
KERNEL(minI32, const_minI32, DIRECT, VPMINSD, _, _, _)
KERNEL(minI64, const_minI64, SELECT64, ZERO, Y1, Y0, _)
KERNEL(minU8, const_minU8, DIRECT, VPMINUB, _, _, _)
KERNEL(minU16, const_minU16, DIRECT, VPMINUW, _, _, _)
KERNEL(minU32, const_minU32, DIRECT, VPMINUD, _, _, _)
KERNEL(minU64, const_minU64, SELECT64, SIGNS, Y1, Y0, _)
KERNEL(minF32, const_minF32, EXTREME, VMINPS, VORPS, VCMPPS, VADDPS)
KERNEL(minF64, const_minF64, EXTREME, VMINPD, VORPD, VCMPPD, VADDPD)

KERNEL(maxI8, const_maxI8, DIRECT, VPMAXSB, _, _, _)
KERNEL(maxI16, const_maxI16, DIRECT, VPMAXSW, _, _, _)
KERNEL(maxI32, const_maxI32, DIRECT, VPMAXSD, _, _, _)
KERNEL(maxI64, const_maxI64, SELECT64, ZERO, Y0, Y1, _)
KERNEL(maxU8, const_maxU8, DIRECT, VPMAXUB, _, _, _)
KERNEL(maxU16, const_maxU16, DIRECT, VPMAXUW, _, _, _)
KERNEL(maxU32, const_maxU32, DIRECT, VPMAXUD, _, _, _)
KERNEL(maxU64, const_maxU64, SELECT64, SIGNS, Y0, Y1, _)
KERNEL(maxF32, const_maxF32, EXTREME, VMAXPS, VANDPS, VCMPPS, VADDPS)
KERNEL(maxF64, const_maxF64, EXTREME, VMAXPD, VANDPD, VCMPPD, VADDPD)

KERNEL(land8, const_land8, LOGICAL, VPCMPEQB, VPOR, VPSUBB, _)
KERNEL(land16, const_land16, LOGICAL, VPCMPEQW, VPOR, VPSUBW, _)
KERNEL(land32, const_land32, LOGICAL, VPCMPEQD, VPOR, VPSUBD, _)
KERNEL(land64, const_land64, LOGICAL, VPCMPEQQ, VPOR, VPSUBQ, _)
KERNEL(lor8, const_lor8, LOGICAL, VPCMPEQB, VPAND, VPSUBB, _)
KERNEL(lor16, const_lor16, LOGICAL, VPCMPEQW, VPAND, VPSUBW, _)
KERNEL(lor32, const_lor32, LOGICAL, VPCMPEQD, VPAND, VPSUBD, _)
KERNEL(lor64, const_lor64, LOGICAL, VPCMPEQQ, VPAND, VPSUBQ, _)
KERNEL(lxor8, const_lxor8, LOGICAL, VPCMPEQB, VPCMPEQB, VPSUBB, _)
KERNEL(lxor16, const_lxor16, LOGICAL, VPCMPEQW, VPCMPEQW, VPSUBW, _)
KERNEL(lxor32, const_lxor32, LOGICAL, VPCMPEQD, VPCMPEQD, VPSUBD, _)
KERNEL(lxor64, const_lxor64, LOGICAL, VPCMPEQQ, VPCMPEQQ, VPSUBQ, _)

KERNEL(band, const_band, DIRECT, VPAND, _, _, _)
KERNEL(bor, const_bor, DIRECT, VPOR, _, _, _)
KERNEL(bxor, const_bxor, DIRECT, VPXOR, _, _, _)

GLOBL entries<>(SB), RODATA|NOPTR, $(8*const_kernelCount)
