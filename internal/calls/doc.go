// Package calls runs functions on other PEs, with arguments and results as bytes. shmem/rpc and pgas give them types.
//
// A call travels like this.
//
//  1. The caller waits for credit (flow.go), and appends a frame to the batch for that rank (peer.go). A call
//     that wants an answer sends the batch at once, as an active message of the engine. Others leave when
//     the batch is full, when a timer fires, or when the handler that made them has nothing left to do.
//  2. Whoever polls at the target copies the frame to its function's queue (receive.go). That never waits,
//     so answers and credits always get through.
//  3. A worker takes it from there and runs the handler (worker.go). Whenever a request could start
//     and every worker is in a handler, another worker starts. So a handler may block.
//  4. The answer is a frame with the call's number. Whoever polls at the origin completes the call
//     (call.go). That is usually the caller, which polls while it waits.
//
// One stream carries all frames from one rank to another, so they arrive in the order of their making.
// waves.go finds the moment when no call is left, and deadlock.go the waits that can never end.
//
// Locks are taken in this order:
//
//	peer.mu
//	  the engine's, under which frames arrive
//	    node.mu
//	  node.unsentMu
package calls
