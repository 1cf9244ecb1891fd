//go:build !race

#include "go_asm.h"
#include "textflag.h"

#define LOAD(from) \
	VMOVDQU 0(from), Y0;  \
	VMOVDQU 32(from), Y1; \
	VMOVDQU 64(from), Y2; \
	VMOVDQU 96(from), Y3

#define STORE(MOVE, to) \
	MOVE Y0, 0(to);  \
	MOVE Y1, 32(to); \
	MOVE Y2, 64(to); \
	MOVE Y3, 96(to)

#define REPEAT(label) \
	SUBQ $-128, SI; \
	SUBQ $-128, DI; \
	CMPQ DI, R8;    \
	JB   label

// func copyAVX2(method copyMethod, dst, src *byte, n int)
//
// The first and last 128 bytes are copied unaligned, and what lies between in
// blocks of 128 that are aligned in the destination.
TEXT ·copyAVX2(SB), NOSPLIT, $0-32
	MOVBLZX method+0(FP), BX
	MOVQ    dst+8(FP), DI
	MOVQ    src+16(FP), SI
	MOVQ    n+24(FP), CX
	LEAQ    -128(DI)(CX*1), R8 // the destination's last 128 bytes
	LEAQ    -128(SI)(CX*1), R9 // and the source's

	MOVQ DI, AX
	NEGQ AX
	ANDQ $127, AX
	JZ   aligned
	LOAD(SI)
	STORE(VMOVDQU, DI)
	ADDQ AX, SI
	ADDQ AX, DI

aligned:
	CMPL BX, $const_copyString
	JEQ  string
	CMPL BX, $const_copyStreaming
	JEQ  streaming

	PCALIGN $32

touching:
	// A store comes first, so that a fresh page faults once, for writing.
	LOAD(SI)
	VMOVDQA Y0, 0(DI)
	VMOVDQA 32(DI), Y4
	VMOVDQA Y1, 32(DI)
	VMOVDQA 64(DI), Y4
	VMOVDQA Y2, 64(DI)
	VMOVDQA 96(DI), Y4
	VMOVDQA Y3, 96(DI)
	REPEAT(touching)

tail:
	LOAD(R9)
	STORE(VMOVDQU, R8)
	VZEROUPPER
	RET

string:
	LEAQ 128(R8), CX
	SUBQ DI, CX
	VZEROUPPER
	REP; MOVSB
	RET

	PCALIGN $32

streaming:
	PREFETCHNTA 448(SI)
	PREFETCHNTA 512(SI)
	LOAD(SI)
	STORE(VMOVNTDQ, DI)
	REPEAT(streaming)
	SFENCE // these stores are weakly ordered
	JMP tail

// func isIntel() bool
TEXT ·isIntel(SB), NOSPLIT, $0-1
	XORL  AX, AX
	CPUID
	CMPL  BX, $0x756e6547 // "Genu" of "GenuineIntel"
	SETEQ ret+0(FP)
	RET
