// Package config declares every setting once. That one table drives wpool.Set, the FARSIDE_*
// variables, --set, farside info and the manual's page.
package config

import (
	"math"
	"time"
)

// The settings. After a change, run go test ./internal/config -update to rewrite docs/settings.md.
var (
	Transports = define("transports", "auto", transportList, "Transports that may carry operations.")
	Host       = define("host", "", text, "Pretend to be on this host: ranks that give different names share no memory.")
	Threads    = define("threads", "multiple", oneOf[ThreadLevel](threadLevels), "How the program's goroutines call the library.")
	Workers    = define("workers", "0", integer(0, 64), "Extra workers that concurrent goroutines may borrow. 0 means one per CPU, at most 64.")
	Sockets    = define("sockets", "0", integer(0, math.MaxInt32), "Connections to peers beyond which a rank closes idle ones. 0 means about half of ulimit -n. It is at least 8.")

	Agent       = define("agent", "true", boolean, "Serve peers in the background while the program is outside the library.")
	AgentProcs  = define("agent.procs", "2", integer(0, 64), "Added to GOMAXPROCS once a served path exists. 0 leaves it alone.")
	Coalesce    = define("coalesce", "1ms", duration(0), "Longest that a small operation waits for others to travel with.")
	WaitRecheck = define("wait.recheck", "100ms", duration(time.Microsecond), "Longest that a sleeper misses a store made without the library.")

	PeerFailure  = define("peer_failure", "abort", oneOf[FailurePolicy](failurePolicies), "Whether losing a peer ends the job or is reported to the program.")
	PeerTimeout  = define("peer_timeout", "30s", duration(0), "How long a peer may stay silent before it counts as lost. 0 means never.")
	StartTimeout = define("start_timeout", "60s", duration(time.Microsecond), "How long start-up waits for the other ranks.")
	Rendezvous   = define("rendezvous", "", text, "Where ranks meet under a launcher without PMI-1 or PMIx: host:port or a shared directory.")

	HeapMax  = define("heap.max", "0", size(0, math.MaxInt64), "Address space reserved for the symmetric heap, and again for windows. 0 means the host's memory.")
	HeapHuge = define("heap.huge", "256M", size(0, math.MaxInt64), "Allocations from 4 MiB up to this size get huge pages at once, where the kernel has them. 0 means none.")

	ShmDirect = define("shm.direct", "true", boolean, "Map the memory of peers on this host, and reach it with loads and stores.")
	ShmCMA    = define("shm.cma", "true", boolean, "Move bulk data with process_vm_writev where the kernel allows it.")
	ShmQueue  = define("shm.queue", "256K", size(16<<10, 64<<20), "Size of a shared-memory message queue.")

	TCPInterface  = define("tcp.interface", "", networkInterface, "The network that TCP uses. Empty means any that reaches the peer.")
	TCPPorts      = define("tcp.ports", "any", portRange, "Ports that TCP may listen on.")
	TCPCongestion = define("tcp.congestion", "", text, "TCP's congestion control. Empty means the system's, or CUBIC or Reno in place of BBR.")
	TCPZeroCopy   = define("tcp.zerocopy", "512K", size(0, math.MaxInt64), "The least that TCP sends without a copy. 0 means never.")

	VerbsDevice  = define("verbs.device", "", text, "The RDMA device, or a comma list that the ranks take in turn. Empty chooses one.")
	VerbsPort    = define("verbs.port", "0", integer(0, 255), "The device's port. 0 chooses one.")
	VerbsGID     = define("verbs.gid", "-1", integer(-1, 255), "The port's GID index. -1 chooses one.")
	VerbsAtomics = define("verbs.atomics", "false", boolean, "Send all 64-bit shmem atomics through the NIC.")
	VerbsCache   = define("verbs.cache", "256M", size(0, math.MaxInt64), "Most memory that stays registered for reuse.")

	VerbsQueuePairs   = define("verbs.queue_pairs", "0", integer(0, math.MaxInt), "Most queue pairs that a rank holds. 0 shares out half of the device's among the host's ranks.")
	VerbsTrafficClass = define("verbs.traffic_class", "-1", integer(-1, 255), "The traffic class, which on RoCE v2 is DSCP and ECN. -1 chooses one.")
	VerbsServiceLevel = define("verbs.service_level", "0", integer(0, 15), "The InfiniBand service level, or the Ethernet priority.")
	VerbsPKey         = define("verbs.pkey", "auto", partitionKey, "The InfiniBand partition.")

	OFIProvider = define("ofi.provider", "", text, "libfabric's provider, such as efa, cxi or tcp. Empty chooses one, within FI_PROVIDER.")
	OFIDomain   = define("ofi.domain", "", text, "The provider's domain, which is a device or an interface, or a comma list that the ranks take in turn. Empty chooses one.")
	OFIRMA      = define("ofi.rma", "0", size(0, math.MaxInt64), "The shortest put or get that goes by RMA. 0 means 1 on hardware, and 16K where the provider emulates RMA.")
	OFIStrict   = define("ofi.strict", "off", oneOf[Imitation](imitations), "For tests: make a software provider as demanding and as unordered as this hardware one.")

	Log         = define("log", "off", oneOf[LogLevel](logLevels), "What to log on standard error.")
	Trace       = define("trace", "", text, "File for a timeline of all ranks, which Perfetto opens.")
	TraceEvents = define("trace.events", "65536", integer(1, 1<<24), "Most timeline events that one rank keeps.")
	Stats       = define("stats", "false", boolean, "Print traffic and waiting time when the job ends.")
	StatsSVG    = define("stats.svg", "", text, "File for a heat map of the traffic between ranks.")

	CheckRaces = define("check", "false", boolean, "Report accesses that conflict and that the program has not ordered. The job's status is then 66.")
	DebugDelay = define("debug.delay", "0", integer(math.MinInt, math.MaxInt), "If not 0, a seed: operations are delayed and reordered on every path, and served traffic is cut up, so that a missing flush or fence shows.")
)

// JobWide names the settings on which all ranks of a job must agree.
func JobWide() string {
	return Transports.Name() + ", " + PeerFailure.Name() + ", " + CheckRaces.Name() + ", " + ShmDirect.Name() + ", " + ShmCMA.Name() + " or " + VerbsAtomics.Name()
}
