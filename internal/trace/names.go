// Package trace records what a rank does, and merges the ranks' records into a timeline, a table of
// statistics and a heat map. It also holds the functions that farside trace attaches to.
package trace

// A Path is the way that an operation reached its target: Direct, or the name of a transport.
type Path string

// Direct is loads and stores on mapped memory.
const Direct Path = "direct"

// maxPaths bounds those of one rank: Direct, and every transport.
const maxPaths = 16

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
