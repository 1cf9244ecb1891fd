// Package trace records what a rank does, and merges the ranks' records into a timeline, a table of
// statistics and a heat map. It also holds the functions that farside trace attaches to.
package trace

// A Path is the way that an operation reached its target.
type Path uint8

// The paths.
const (
	Direct Path = iota // loads and stores on mapped memory
	Shm                // a shared-memory queue
	CMA                // process_vm_writev and process_vm_readv
	TCP
	Verbs
	paths = iota
)

func (p Path) String() string { return [paths]string{"direct", "shm", "cma", "tcp", "verbs"}[p] }

// A Kind is what an operation does.
type Kind uint8

// The kinds.
const (
	Put Kind = iota
	Get
	Atomic
	Accumulate
	Message
	kinds = iota
)

func (k Kind) String() string {
	return [kinds]string{"put", "get", "atomic", "accumulate", "message"}[k]
}
