#include "textflag.h"

// func Xor64(p *uint64, operand uint64)
TEXT ·Xor64(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ p+0(FP), AX
	MOVQ operand+8(FP), CX
	LOCK
	XORQ CX, (AX)
	RET
