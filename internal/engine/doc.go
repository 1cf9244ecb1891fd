// Package engine is the machinery behind shmem, osc and wpool. It turns an operation on a peer's memory into an
// instruction on a mapping (the direct path), work for the kernel or a device (an offload), or an active message that
// the peer executes (the served path).
//
// A [Pool] is one rank. It wires its parts together, and the layers above use only what it exports.
// Each part is a package with its own struct, locks and account of its protocol, and imports only those below it:
//
//	offload   data moved without the target's CPU
//	am        active messages: both ends, coalescing, the table of handlers
//	memory    the heap, the arena, regions, and mappings of peers
//	progress  the poll loop, the progress thread, Wait
//	finalize  Closes that must not hide an error, and jobs in which every rank only waits
//	job       members, addresses, failure, the finalize barrier
//	direct    all that a fast path may touch
//
// A call upward is a hook that the pool registers as it starts.
//
// # One entry point
//
// An owner exposes a [Region], and an origin reaches that through a [Remote] and a [Context]. A fast path in a layer above
// tries the remote's gate first. Everything that misses it becomes one [Op], given to one function, issue, which
//
//  1. checks it against the region, and maps the owner's segment if that can be done;
//  2. chooses its path: mapped, offloaded or sent;
//  3. shows it to each [Observer], and to the [Checker];
//  4. carries it out, and waits for it if the call is a blocking one.
//
// A short put to memory that nothing maps goes straight to its endpoint, unless it is observed or could be offloaded.
//
// # Locks
//
// Across the parts, with each part's own tree in its package:
//
//	launched.Mutex, or finalize: Finalizer.mu
//		Pool.mu
//	Pool.starting (a sync.Once)
//		job: cuttingOff
//			memory: mappings.mu
//			am: workers.mu
//				am: Endpoint.mu
//		memory: Space.mu, or am: drivers.mu
//			progress: the polling lock
//				am: Endpoint.mu
//					progress: sleepers.mu, coalescing.mu, thread.mu
//				offload: registrations.mu
//	observers.mu
//	collector.writing
//		collector.mu
//
// Two of this package's are held while waiting for peers, and no operation takes either: launched.Mutex for the whole of
// a collective Open, and collector.writing while the ranks' traces are fetched.
package engine
