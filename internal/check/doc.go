// Package check finds accesses that conflict and that the program has not ordered, by the rules of OpenSHMEM and MPI.
// The engine makes a [Checker] for each rank if the setting check is on. docs/checking.md is the user's account.
//
// # Order
//
// Each rank has one vector clock, so its threads are never found to race with each other. An operation lasts from its call
// until it is known to be complete, which is a separate event with a time of its own. One access precedes another if
// its completion is in the clock with which the other starts.
//
// Completion is kept for a stream, the operations of one context to one rank, as marks: "up to this operation, complete in
// this way, as that rank has known since this time". The origin makes a mark when it flushes. Another rank makes one when it
// sees a flag that a fence has put behind those operations, or ends an exposure epoch.
//
// # An operation, from end to end
//
//  1. The origin logs the access for the owner of the memory, with its clock. It judges its own buffers itself.
//  2. The log leaves as active messages when it has grown, or when a step below needs it to.
//  3. The owner compares the access with the earlier ones to those bytes, and then adds it to that history.
//  4. A flush logs a mark for the owner.
//  5. Before a clock leaves a rank, every completion in it has reached its owner: the rank settles its logs, by a round trip each.
//     So an access that arrives later never precedes one that has arrived, and step 3 need look only one way.
//  6. A write that could be a flag carries its origin's clock, and is settled before it starts. Whoever sees the word, by a wait
//     or a fetching atomic, takes the clocks of the writes that the history has for it.
//
// A lock's clocks are kept at its home. Collectives and epochs send theirs in messages of their own.
// An owner sends what it finds to rank 0, which shows each pair of lines once.
//
// # Limits
//
// Every table has a bound. What is dropped from one counts as ordered, so a bound can hide a race but never invent one.
//
// # Locks
//
//	peer.sending, which is held while waiting for that peer
//		the engine's polling lock
//			Checker.mu
//	sites.mu
package check
