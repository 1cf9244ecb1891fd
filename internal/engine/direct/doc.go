// Package direct holds all that a fast path may touch: the control words at the start of a rank's
// segment, and the gate through which an origin finds that segment.
//
// An operation on the direct path takes three steps, none of which calls the rest of the engine:
//
//  1. It loads the peer's [Gate]. That is nil while the segment is not mapped, once the peer or the job
//     has failed, and while an observer is set. So one test covers all three, and a nil gate only
//     means that the engine's general path is to decide.
//  2. It checks its bounds and executes one instruction or copy, at [View.At].
//  3. If it wrote, it asks [View.Awaited] whether the owner sleeps on those bytes, and then wakes it.
//
// The package has no mutex. Every word that another process reads or writes is a sync/atomic one,
// or is handed over by one in a [FastBox].
package direct
