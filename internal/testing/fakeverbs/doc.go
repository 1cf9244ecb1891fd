// Package fakeverbs imitates libibverbs, its devices and the fabric between them, for ranks that share a process.
//
// It runs at native speed, and does what Soft-RoCE cannot: InfiniBand, several kinds of port, few queue pairs, lost packets,
// and atomics that later writes overtake. It is stricter than a device, and ends the process if a completion queue overflows.
// It was written from the same documents as the transport, so it shows that the logic holds, and not that hardware agrees.
package fakeverbs

// A Device has one port. The zero value is 100 Gb/s InfiniBand.
type Device struct {
	Name       string
	IP         string // if set, the port is RoCE, and this is its IPv4 address
	Slow       bool   // a quarter of the speed
	Fabric     int    // ports of different fabrics look alike, and drop each other's packets
	QueuePairs int    // that it claims to have; 0 is plenty
	NoPairs    bool   // it refuses every one
	NoMemory   bool   // it refuses every registration
	PKeys      []uint16
	Sysfs      map[string]string // files below the device's directory
}

// A Host is what the library finds.
type Host struct {
	Devices     []Device // none means one
	OldLibrary  bool     // rdma-core before 32
	SlowAtomics bool     // later writes and sends overtake an atomic
}

// Counts are what has happened since [Install].
type Counts struct {
	Pairs, MostPairs int // queue pairs made, and the most that one opening of a device has held
	GIDQueries       int
	ForkInits        int
	Registrations    int
	Registered       int64 // bytes, now
	Timeouts         int   // tries that ran out
	Live             int   // objects of any kind

	// Of the latest queue pair to be connected.
	TrafficClass, ServiceLevel, PKeyIndex int
}
