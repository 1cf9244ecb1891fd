// Package progress drives the transports, and puts goroutines to sleep and wakes them.
//
// # Who polls
//
// Whoever waits in [Loop.Wait] polls. A poll sends the batches that have been coalesced, and calls the handler of
// every connection that has something, under the polling lock. Waiters only ever try that lock, so none blocks behind another.
//
// When nobody waits, the progress thread polls: the agent, in the settings. It is in one of three states.
//
//  1. While waiters poll, it is in a timed sleep, and does not watch the transports. Otherwise each message would cost
//     its sender a system call, and this host a context switch. The waiters keep putting its timer off.
//  2. When the timer expires, or the last waiter hands off to it before sleeping, it polls.
//  3. When that finds nothing, it arms the transports and sleeps until something arrives. A waiter that finds
//     it so disarms them and starts the timer, which turns that sleep into the first kind without waking it.
//
// # Waiting
//
// A wait spins, then yields the CPU, then sleeps: wait.go has the times. On the way it makes sure that it does not
// share its CPU with the rank that it waits for (placement.go). A sleeper is woken only by what it waits for (sleep.go).
// With a foreign poller, a wait also drives another library, and its sleeps stay short (foreign.go).
//
// # Locks
//
//	Loop.polling
//		whatever a connection's handler takes
//			coalescing.mu
//			sleepers.mu
//			thread.mu
//				procs.mu
//	reporters.mu
//		whatever a Reporter takes
//
// None is held while waiting for a peer, but for one case: a handler that accumulates spins, under Loop.polling,
// for a stripe that a neighbour holds. That neighbour needs nothing of this rank to release it, and its loss ends the spin.
package progress
