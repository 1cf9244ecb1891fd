// Package job knows who the ranks are, how to reach them, and whether they still live.
//
// # The life of a job
//
//  1. [Job.Open] listens on a Unix socket, and exchanges one 128-byte address for each rank through the
//     launcher. If the ranks need a network, they probe their transports and exchange a second,
//     which between machines has a public key. A large job does both over a tree of its own (exchange_large.go).
//     The result is the directory, which says where every rank is.
//     Whatever fails on one rank fails on all, with that rank's reason.
//  2. [Job.Start] begins to answer on the out-of-band channel, which connects two ranks when they first have
//     dealings. It carries set-up and news of failure, and none of the user's data. A call to a rank that
//     has not started is held until it has, so any subset of ranks can start.
//  3. [Job.FinalizeBarrier] meets the other ranks on that channel, so it needs nothing that is about to close.
//  4. [Job.End] says goodbye, after which peers take a broken connection for no failure. [Job.Close] releases the rest.
//
// # Failure
//
// Each rank connects to the next, so every loss has a witness. The first cause wins. The rank that learns of it
// tells the launcher and every peer that it is connected to, and they pass it on. Only then does it record the failure,
// cut off the gates and endpoints, and wake its waiters, because the process may exit as soon as a call has returned
// the error. Under peer_failure=report, the loss of a peer cuts off only that peer.
// [Hooks.BeforeFailure] can hold the record back for a bounded time, in which no further loss counts.
//
// A broken data connection proves nothing, since the peer may have closed, ended the job or died.
// The channel is in order, so [Job.Classify] pings the peer: by the answer, this rank has heard which.
//
// # Locks
//
//	Job.failing (a sync.Once)
//		the channel's and the launcher session's own
//		Job.cuttingOff
//			whatever Hooks.CutOff takes
//	dependencies.mu
//		tasks.mu
//	finalizeBarrier.mu
//	records.mu
//
// The last four, and the channel's, may be taken under any lock of the parts above. None is held while waiting for a peer,
// but for Job.failing: [Job.End] waits under it until its goodbye has been delivered.
package job
