package config

import "strconv"

// A ThreadLevel says how a program's goroutines call the library. Each level permits the lower ones.
type ThreadLevel uint8

// The thread levels, as in MPI and OpenSHMEM.
const (
	ThreadSingle ThreadLevel = iota
	ThreadFunneled
	ThreadSerialized
	ThreadMultiple
)

var threadLevels = []string{"single", "funneled", "serialized", "multiple"}

func (l ThreadLevel) String() string { return word(threadLevels, int(l)) }

// A FailurePolicy says what happens when a peer is lost.
type FailurePolicy uint8

// The failure policies.
const (
	FailureAbort  FailurePolicy = iota // end the job
	FailureReport                      // fail the operations that need the peer
)

var failurePolicies = []string{"abort", "report"}

func (p FailurePolicy) String() string { return word(failurePolicies, int(p)) }

// An Imitation names the hardware provider of libfabric that a software one stands in for.
type Imitation uint8

// The imitations.
const (
	ImitateNone Imitation = iota
	ImitateEFA
	ImitateCXI
)

var imitations = []string{"off", "efa", "cxi"}

func (i Imitation) String() string { return word(imitations, int(i)) }

// A LogLevel says how much is logged.
type LogLevel uint8

// The log levels, from silent to talkative.
const (
	LogOff LogLevel = iota
	LogError
	LogWarn
	LogInfo
	LogDebug
)

var logLevels = []string{"off", "error", "warn", "info", "debug"}

func (l LogLevel) String() string { return word(logLevels, int(l)) }

func word(words []string, i int) string {
	if i < len(words) {
		return words[i]
	}
	return strconv.Itoa(i)
}

// A PortRange is the TCP ports from Low to High, both included. The zero value means any port.
type PortRange struct{ Low, High int }

func (r PortRange) String() string {
	if r == (PortRange{}) {
		return "any"
	}
	return strconv.Itoa(r.Low) + "-" + strconv.Itoa(r.High)
}
