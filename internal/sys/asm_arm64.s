#include "textflag.h"

// func Pause()
TEXT ·Pause(SB), NOSPLIT, $0-0
	ISB $15 // YIELD takes no time on a core with one thread, and this about as long as amd64's PAUSE
	RET

// func Prefetch(p *byte)
TEXT ·Prefetch(SB), NOSPLIT, $0-8
	MOVD p+0(FP), R0
	PRFM (R0), PSTL1KEEP
	RET

// func PrefetchBoth(a, b *uint64)
TEXT ·PrefetchBoth(SB), NOSPLIT, $0-16
	MOVD a+0(FP), R0
	MOVD b+8(FP), R1
	PRFM (R0), PSTL1KEEP
	PRFM 8(R1), PSTL1KEEP
	RET

// func Claim(p *byte)
TEXT ·Claim(SB), NOSPLIT, $0-8
	JMP ·Prefetch(SB)

// func onStack(p *byte) bool
TEXT ·onStack(SB), NOSPLIT, $0-9
	MOVD p+0(FP), R0
	LDP  (g), (R1, R2) // g.stack.lo, g.stack.hi
	SUB  R1, R0
	SUB  R1, R2
	CMP  R2, R0
	CSET LO, R0
	MOVB R0, ret+8(FP)
	RET
