// Package apply says what an operation does to memory: copies, reductions,
// atomics and strided layouts. The direct path and the served path both call
// it, so they cannot disagree.
//
// No function here allocates, or lets a slice or pointer escape, unless it
// fails. A buffer that is too short is the caller's mistake and panics, as a
// bad slice index would, before memory outside it is touched. Check whatever
// a peer sent with [Allowed], [AtomicOp.Valid] and [Span] first.
//
// On amd64 long copies and reductions use AVX2 where the processor has it.
// Race builds use Go throughout, so that the detector sees every access.
package apply
