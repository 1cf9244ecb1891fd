// Package offload moves data without the target's CPU: by a cross-memory copy on one host, and by RDMA between hosts.
//
// The engine asks [Offloads.Choose] whether either can take an operation that no mapping reaches. If not, messages carry it.
//
// # A cross-memory copy
//
// The origin makes one system call on the target's address. Before the first, it reads the target's random name
// from where the target says that it is, which proves that the kernel allows the call and that the process is the right one.
// A target that is waiting has a CPU to spare, and is asked to copy the second half of a long transfer.
//
// # RDMA
//
//  1. An owner registers a region as it opens it, and the key travels in the region's descriptor. Symmetric memory has
//     no descriptor, and grows, so it is registered in extents, and an origin asks for those when it first needs them.
//  2. The origin enters an endpoint, as for a message, and hands the operation to its connection.
//  3. The endpoint's queue numbers the operations, and learns from the connection how many are complete.
//     That number is what a flush waits for, beside the replies to messages.
//
// A message that was sent earlier may be overtaken. So after a fence, a short transfer follows the messages, and a long one flushes first.
// A fence between writes costs nothing where the device keeps their order.
//
// An endpoint may fall back to a lane without RDMA as it connects. A transfer that was waiting for it then goes as messages.
//
// A NIC's atomics are not atomic against a CPU's. So a word belongs either to CPUs or to its owner's NIC, which the owner
// and its neighbours then go through as well. Every rank comes to the same answer.
//
// # Locks
//
//	the polling lock, or the memory space's
//		registrations.mu
//			the driver's own
//		rdma.hinting
//
// A queue has none: it is used under its endpoint's. None is held while waiting for a peer.
package offload
