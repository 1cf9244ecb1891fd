package apply

// Xor64 is an atomic xor that fetches nothing.
func Xor64(p *uint64, operand uint64) { Atomic64(AtomicXor, p, operand, 0) }
