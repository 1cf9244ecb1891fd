package transport

// A Registrar is a Driver whose connections are [OneSided]. It is safe for concurrent use.
type Registrar interface {
	// Register opens mem to peers' reads, writes and atomics. The caller keeps mem pinned.
	// When the locked-memory limit is in the way, the error names it and the bytes needed.
	Register(mem []byte) (Registration, error)
}

// A Registration is memory that peers can reach without its owner's CPU.
type Registration interface {
	// Key is what a peer needs beside the address.
	Key() uint64

	// Revoke ends every peer's access before it returns.
	Revoke() error
}

// RemoteAddr is a place inside one of a peer's registrations. Some devices go by Addr, and others by Offset.
type RemoteAddr struct {
	Addr   uint64 // in the owner's address space
	Offset uint64 // from the registration's first byte
	Key    uint64
}

// CopyLimit is the longest source that [OneSided.Write] always copies.
const CopyLimit = 8 << 10

// OneSided is a Conn that also reaches registered memory without the target's CPU.
//
// Operations are numbered from 1 as they are taken, and complete in that order. A complete write
// is in the target's memory. A write or an atomic takes effect before later atomics. Nothing else is ordered,
// unless the transport has [WritesPrecedeMessages].
// Buffers belong to the Conn until their operation completes. Only one that is copied may be on a stack.
// When a method takes nothing, the handler is called once there is room.
type OneSided interface {
	// Write takes a prefix of src as one operation, and returns its length.
	// copied reports that the prefix is free for reuse at once.
	Write(src []byte, at RemoteAddr) (n int, copied bool, err error)

	// Read takes a prefix of dst as one operation, and returns its length.
	Read(dst []byte, at RemoteAddr) (n int, err error)

	// FetchAdd and CompareSwap act on an aligned 64-bit word, and store what it held in *prev.
	FetchAdd(prev *uint64, at RemoteAddr, delta uint64) (taken bool, err error)
	CompareSwap(prev *uint64, at RemoteAddr, old, replacement uint64) (taken bool, err error)

	// Post hands the operations taken so far to the device, which the Conn may otherwise put off
	// in order to batch them. They then complete, and the handler is called, with no further call.
	Post() error

	// Progress returns how many operations have been taken, and how many of them are complete.
	Progress() (taken, complete uint64, err error)
}

// A Refuser is a [OneSided] connection that outlives an operation on a revoked key. That operation completes, with no effect.
type Refuser interface {
	// Refused returns the numbers of those that it has not returned before, in order.
	// It has every one that the last Progress counted.
	Refused() []uint64
}
