// Package am is the served path: active messages, from the origin's queues to their execution at the target.
//
// A [Context] issues operations through workers. A worker has one [Endpoint] for each rank that it has talked to,
// and each endpoint dials a connection of its own, so two ranks that connect at once do not collide.
// The other end of a connection is a responder. Requests go one way and replies the other.
// A rank that is short of sockets closes connections, which endpoints dial again when they need them (disconnect.go).
//
// # A put, from end to end
//
//  1. The caller locks the endpoint, after waiting for room, and appends a header and the data to its open batch.
//     A payload over [MaxCopied] stays where it lies, and the batch is closed behind a descriptor of it.
//     The endpoint joins its worker's list of those that a flush must visit.
//  2. A small batch is coalesced: the next poll sends it, or else the progress thread. Anything urgent or large leaves at once,
//     and so does a request for which waiting has been in vain of late (eager.go).
//     What the connection does not take waits in the send queue until the driver calls Ready.
//  3. Whoever polls at the target runs the responder. It decodes frames however they are cut up, finds the region,
//     checks the bounds, copies the data in, and wakes the goroutines that sleep on those bytes.
//  4. A flush sets the Answer flag on the last request, or sends an empty one, and notes the endpoint's sequence numbers.
//     The target executes in order and answers in order, so a reply needs no identifier and vouches for every request before it.
//     For the same reason a signal after puts costs no round trip.
//  5. The flush returns when those numbers are reached. A request for memory that has been closed is refused, and the
//     refusal bears its context's tag, so that only that context's flush reports it.
//
// Floods in both directions cannot deadlock. A responder whose replies do not fit stops reading, and an origin whose
// queue is full waits, but an origin always takes in replies, and every wait polls.
//
// When a connection breaks, its operations stay pending until the job has found out why. They then fail, and
// from that moment the endpoint touches none of their buffers.
//
// # Locks
//
//	drivers.mu
//		the polling lock, which guards the responders and the handlers
//			Endpoint.mu
//			mailbox.mu
//			whatever a Handler takes
//	workers.mu
//		Endpoint.mu
//			worker.mu
//			the leaves of package progress, and the job's tasks
//
// None is held while waiting for a peer: whoever needs room unlocks the endpoint first. The exception is the polling lock,
// while a responder spins for a stripe that a neighbour holds.
package am
