// Package bench times Farside through its public interface, with every check on.
// Rows that the C probes in bench/ also have do the same work as those.
package bench

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/farside/farside/shmem"
)

const mib = 1 << 20

// A Row is one figure: the time of one operation.
type Row struct {
	name  string
	bytes int // that an operation moves, if its bandwidth is of interest
	// run is collective. It sets up, measures through the timer, and cleans up.
	run func(t *timer)
}

func allRows() []Row { return slices.Concat(shmemRows(), oscRows(), callRows(), arrayRows()) }

// Names lists the rows.
func Names() []string {
	var names []string
	for _, row := range allRows() {
		names = append(names, row.name)
	}
	return names
}

// Select returns the rows with these names, or under these prefixes that end in a slash. None means all.
func Select(names []string) ([]Row, error) {
	if len(names) == 0 {
		return allRows(), nil
	}
	var rows []Row
	for _, name := range names {
		matches := slices.DeleteFunc(allRows(), func(row Row) bool {
			return row.name != name && (!strings.HasSuffix(name, "/") || !strings.HasPrefix(row.name, name))
		})
		if len(matches) == 0 {
			return nil, fmt.Errorf("there is no row %q", name)
		}
		rows = append(rows, matches...)
	}
	return rows, nil
}

// Run is collective. It times the rows, and PE 0 prints them.
func Run(world *shmem.Team, rows []Row, out io.Writer, plain bool) error {
	if world.NPEs() < 2 {
		return errors.New("the benchmark needs at least 2 ranks")
	}
	if world.MyPE() != 0 {
		out = io.Discard
	}
	if !plain {
		fmt.Fprintf(out, "%-42s%14s%16s\n", fmt.Sprintf("ROW (%d ranks)", world.NPEs()), "TIME", "RATE")
	}
	for _, row := range rows {
		t := &timer{world: world, me: world.MyPE()}
		row.run(t)
		if plain {
			fmt.Fprintf(out, "%s %.2f\n", row.name, t.ns)
		} else {
			fmt.Fprintf(out, "%-42s%14s%16s\n", row.name, formatTime(t.ns), formatRate(t.ns, row.bytes))
		}
	}
	return nil
}

func formatTime(ns float64) string {
	if ns < 10_000 {
		return fmt.Sprintf("%.1f ns", ns)
	}
	return fmt.Sprintf("%.1f µs", ns/1000)
}

func formatRate(ns float64, bytes int) string {
	if bytes > 0 {
		return fmt.Sprintf("%.2f GB/s", float64(bytes)/ns)
	}
	return fmt.Sprintf("%.3f M/s", 1000/ns)
}

// A timer measures one row.
type timer struct {
	world *shmem.Team
	me    int
	ns    float64 // the result, on PE 0
}

const (
	rounds    = 5
	roundTime = 60 * time.Millisecond
)

// loop times a body that makes n operations, from barrier to barrier, on the ranks where it is to
// run. The rounds that size the loop also warm up. The result is the median round.
func (t *timer) loop(here bool, body func(n int)) {
	round := func(n int) time.Duration {
		t.world.Barrier()
		start := time.Now()
		if here {
			body(n)
		}
		t.world.Barrier()
		return time.Since(start)
	}
	round(1)
	for n, times := 2, make([]float64, 1); ; {
		for i := range times {
			times[i] = float64(round(n))
		}
		// One slow round may be a hiccup of the host, so it does not decide the size.
		took := shmem.ReduceValue(t.world, median(times), shmem.Max)
		switch long := took >= float64(roundTime/2); {
		case long && len(times) == rounds:
			t.ns = median(times) / float64(n)
			return
		case long:
			times = make([]float64, rounds)
		default:
			times = times[:1]
		}
		n = max(2, min(16*n, int(float64(n)*float64(roundTime)/took)))
	}
}

// loopWarm is loop on all ranks, for a body whose page faults would spoil the sizing.
func (t *timer) loopWarm(n int, body func(n int)) {
	body(n)
	t.loop(true, body)
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// check and must turn an error into a panic, which ends the job with it.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func filled[T any](n int, v T) []T { return slices.Repeat([]T{v}, n) }
