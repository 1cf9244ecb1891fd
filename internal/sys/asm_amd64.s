#include "textflag.h"

// func Pause()
TEXT ·Pause(SB), NOSPLIT, $0-0
	PAUSE
	RET

// func Prefetch(p *byte)
TEXT ·Prefetch(SB), NOSPLIT, $0-8
	MOVQ       p+0(FP), AX
	PREFETCHT0 (AX)
	RET

// func PrefetchBoth(a, b *uint64)
TEXT ·PrefetchBoth(SB), NOSPLIT, $0-16
	MOVQ       a+0(FP), AX
	MOVQ       b+8(FP), BX
	PREFETCHT0 (AX)
	PREFETCHT0 8(BX)
	RET

// func Claim(p *byte)
TEXT ·Claim(SB), NOSPLIT, $0-8
	MOVQ p+0(FP), AX
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX), which the assembler lacks
	RET

// func onStack(p *byte) bool
TEXT ·onStack(SB), NOSPLIT, $0-9
	MOVQ  TLS, CX
	MOVQ  0(CX)(TLS*1), CX // g
	MOVQ  p+0(FP), AX
	MOVQ  8(CX), DX        // g.stack.hi
	SUBQ  0(CX), AX        // g.stack.lo
	SUBQ  0(CX), DX
	CMPQ  AX, DX
	SETCS ret+8(FP)
	RET
