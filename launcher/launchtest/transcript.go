package launchtest

import (
	"bytes"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
)

// marker starts the line on which a rank states its outcome.
const marker = "launchtest: this rank "

var (
	outcomeLine = regexp.MustCompile(`^\[(\d+)\] .*` + marker + `(\w+)\n`)
	killedLine  = regexp.MustCompile(`^farside: rank \d+ .*(SIGKILL|was killed); the other ranks go on`)
	// chatter is what the testing package prints about the rank's own run.
	chatter = regexp.MustCompile(`^\[\d+\] (\s*(=== (RUN|PAUSE|CONT|NAME) |--- (PASS|SKIP|FAIL): )|(PASS|FAIL)\n|coverage: )`)
)

// transcript passes the ranks' output to the test, and picks out their outcomes.
type transcript struct {
	to       io.Writer
	partial  []byte
	outcomes map[int]outcome
	killed   int
}

func (t *transcript) Write(p []byte) (int, error) {
	t.partial = append(t.partial, p...)
	whole := bytes.LastIndexByte(t.partial, '\n') + 1
	for line := range bytes.Lines(t.partial[:whole]) {
		if killedLine.Match(line) {
			t.killed++
		}
		if m := outcomeLine.FindSubmatch(line); m != nil {
			rank, _ := strconv.Atoi(string(m[1]))
			t.outcomes[rank] = outcome(m[2])
		} else if !chatter.Match(line) {
			_, _ = t.to.Write(line)
		}
	}
	t.partial = t.partial[whole:]
	return len(p), nil
}

// first returns the lowest rank with that outcome.
func (t *transcript) first(o outcome) (rank int, ok bool) {
	for _, rank := range slices.Sorted(maps.Keys(t.outcomes)) {
		if t.outcomes[rank] == o {
			return rank, true
		}
	}
	return 0, false
}

func (t *transcript) has(o outcome) bool {
	_, ok := t.first(o)
	return ok
}
