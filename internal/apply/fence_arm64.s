#include "textflag.h"

// func Fence()
TEXT ·Fence(SB), NOSPLIT|NOFRAME, $0-0
	DMB $0xb // ISH: loads and stores, among all the processors of the host
	RET

// func FenceLoads()
TEXT ·FenceLoads(SB), NOSPLIT|NOFRAME, $0-0
	DMB $0x9 // ISHLD
	RET
