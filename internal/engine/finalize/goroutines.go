package finalize

import (
	"runtime"
	"slices"
	"strings"
)

// A goroutineState says whether a goroutine can still do something that would end a wait.
type goroutineState uint8

const (
	active  goroutineState = iota // it can, for all that its stack shows
	waiting                       // it is in one of the engine's waits
	idle                          // only another goroutine can set it going, or it only serves the others
)

// census counts the goroutines of the process in each state. It stops the world.
func census() (count [idle + 1]int) {
	for trace := range strings.SplitSeq(dumpAll(), "\n\n") {
		count[classify(trace)]++
	}
	return count
}

func dumpAll() string {
	for dump := make([]byte, 64<<10); ; dump = make([]byte, 4*len(dump)) {
		if n := runtime.Stack(dump, true); n < len(dump) {
			return string(dump[:n])
		}
	}
}

// classify reads one goroutine's part of a stack dump. What it does not understand is active.
func classify(trace string) goroutineState {
	header, body, _ := strings.Cut(trace, "\n")
	_, status, _ := strings.Cut(header, "[")
	var functions []string // innermost first, and then the creator
	for line := range strings.Lines(body) {
		if !strings.HasPrefix(line, "\t") {
			functions = append(functions, strings.TrimPrefix(line, "created by "))
		}
	}
	// The innermost function outside the standard library's own machinery says what it is blocked on.
	at := slices.IndexFunc(functions, func(f string) bool { return !hasPrefix(f, "runtime.", "sync.", "internal/") })
	switch {
	case at < 0:
		return active
	case anyContains(functions, ").waitLonger("):
		return waiting
	case anyContains(functions, ").FinalizeBarrier(") || anyContains(functions, ").AwaitEither("):
		return idle
	case isService(functions) && !strings.Contains(body, "_test.go:"):
		return idle
	case hasPrefix(status, "sync.WaitGroup.Wait", "select (no cases)"):
		return idle
	case hasPrefix(status, "sync.") && !strings.HasPrefix(functions[at], module): // a service may hold the library's
		return idle
	case hasPrefix(status, "chan receive", "select") && hasPrefix(functions[at], self, "testing.", module+"launcher/launchtest."):
		return idle // any other channel may be a timer's
	}
	return active
}

// isService reports whether the library or the runtime started a goroutine, and it runs none of the program's code.
func isService(functions []string) bool {
	if hasPrefix(functions[len(functions)-1], "os/signal.") {
		return true
	}
	ours := false
	for _, f := range functions {
		switch {
		case hasPrefix(f, self+"(*closing)"):
			return false // it ends by itself, and its Close then returns
		case hasPrefix(f, module+"internal/", module+"launcher/", module+"memhooks."):
			ours = true
		case !hasPrefix(f, usedByServices...):
			return false
		}
	}
	return ours
}

// usedByServices are the other packages in which a service is mostly found.
var usedByServices = []string{
	"bufio.", "context.", "internal/", "io.", "net.", "os.", "runtime.", "sync.", "syscall.", "time.", "golang.org/x/sys/",
}

func hasPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

func anyContains(functions []string, name string) bool {
	return slices.ContainsFunc(functions, func(f string) bool {
		return strings.HasPrefix(f, module+"internal/engine") && strings.Contains(f, name)
	})
}
