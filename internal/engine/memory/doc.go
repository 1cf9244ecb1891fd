// Package memory owns a rank's segments and regions, and its mappings of its neighbours' segments.
//
// Each rank has one sealed, sparse memfd, its main segment: control words, then the symmetric heap, then an arena.
// It is reserved whole, so it never moves and growing costs no system call. A C program's globals are a second segment.
//
// An owner opens some memory as a [Region], under a key. An origin reaches it through a [Remote]:
//
//  1. [Remote.Resolve] checks the bounds. If the region lies in a segment of a rank on this host, it asks that rank
//     for the segment's descriptor, once, and maps it.
//  2. Mapping a main segment opens the peer's gate, after which fast paths need none of this.
//  3. Any other memory is left to an offload or an active message. The owner then finds the region by its key, and
//     checks the bounds again. It does so under the polling lock, which [Region.Close] takes too, so nothing lands afterwards.
//
// # Locks
//
//	blocks.naming
//		blocks.mu
//			Space.mu
//				the polling lock
//					the Registrar's own
//				mappings.mu
//					mapping.mu
//
// This package holds none while waiting for a peer.
package memory
