package apply

// Xor64 is an atomic xor that fetches nothing, and so needs no loop. That takes one
// cache-line transfer where a load and a swap would take two.
//
//go:noescape
func Xor64(p *uint64, operand uint64)
