package launch

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/shmem"
)

const stridedElements = 32 << 10

// In the role traced, PE 0 makes one strided put. The PE args[1] then ends the job in the way args[0].
func init() {
	roles["traced"] = func(args []string) {
		shmem.Main(func(world *shmem.Team) error {
			cells, err := shmem.Alloc[int64](world, 2*stridedElements)
			if err != nil {
				return err
			}
			if world.MyPE() == 0 {
				stride := shmem.Stride{Dst: 2, Src: 1, Block: 1, Count: stridedElements}
				shmem.PutStrided(world.PE(1), cells, make([]int64, stridedElements), stride)
				world.Quiet()
			}
			world.Barrier()
			shmem.ReduceValue(world, 1, shmem.Sum) // so every PE has left the barrier
			mine := strconv.Itoa(world.MyPE()) == args[1]
			switch {
			case args[0] == "close":
				return nil
			case args[0] == "error" && mine:
				return errors.New("out of luck")
			case args[0] == "panic" && mine:
				panic("out of luck")
			case args[0] == "kill" && mine:
				die()
			case args[0] == "compute":
				announce(world.MyPE())
				time.Sleep(time.Hour)
			}
			shmem.WaitUntil(world, &cells[1], shmem.EQ, 1)
			return nil
		})
	}
}

type traceEvent struct {
	Name, Cat string
	Pid       int
}

// eventsOf returns the names of each rank's events of a category, in a timeline.
func eventsOf(t *testing.T, path, category string) map[int][]string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var timeline struct{ TraceEvents []traceEvent }
	require.NoError(t, json.Unmarshal(text, &timeline))
	names := map[int][]string{}
	for _, e := range timeline.TraceEvents {
		if e.Cat == category {
			names[e.Pid-1] = append(names[e.Pid-1], e.Name)
		}
	}
	return names
}

func TestStatisticsAndTheTimelineShowCalls(t *testing.T) {
	t.Parallel()
	for path, setting := range map[string]string{"direct": "transports=auto", "shm": "shm.direct=false", "tcp": "transports=tcp"} {
		timeline := filepath.Join(t.TempDir(), "trace.json")
		p := job(t, "-n", "2", "--stats", "--trace", timeline, "--set", setting, role("traced", "close", "")).expect(0)
		require.Regexp(t, `(?m)^\s+`+path+`\s+put\s+1\s+256 KiB`, p.stderr.String())

		calls := eventsOf(t, timeline, "call")
		from := slices.Index(calls[0], "PutStrided")
		require.GreaterOrEqual(t, from, 0, calls)
		require.Equal(t, []string{"PutStrided", "Quiet", "Barrier", "Barrier (flush)", "ReduceValue"}, calls[0][from:][:5])
		require.Contains(t, calls[1], "Barrier")
		require.NotContains(t, calls[1], "PutStrided")
		require.Contains(t, eventsOf(t, timeline, "operation")[0], "put")
	}
}

func TestAJobThatFailsOrIsEndedWritesItsTrace(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		how, rank string
		flags     []string
		signal    syscall.Signal
		status    int
		traced    []int
	}{
		"an error":         {how: "error", rank: "1", status: 1, traced: []int{0, 1, 2}},
		"rank 0 panics":    {how: "panic", rank: "0", status: 1, traced: []int{0, 1, 2}},
		"a rank is killed": {how: "kill", rank: "2", status: 137, traced: []int{0, 1}},
		"rank 0 is killed": {how: "kill", rank: "0", status: 137, traced: []int{1, 2}, flags: []string{"--set", "transports=tcp"}},
		"Ctrl-C":           {how: "compute", signal: syscall.SIGINT, status: 130, traced: []int{0, 1, 2}},
		"SIGTERM":          {how: "compute", signal: syscall.SIGTERM, status: 143, traced: []int{0, 1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			timeline, heatMap := filepath.Join(dir, "trace.json"), filepath.Join(dir, "traffic.svg")
			p := job(t, "-n", "3", "--stats", "--trace", timeline, "--stats-svg", heatMap, c.flags, role("traced", c.how, c.rank))
			if c.signal != 0 {
				p.ready(3)
				p.signal(c.signal)
			} else {
				p.start()
			}
			require.Equal(t, c.status, p.wait(), p.transcript())

			calls := eventsOf(t, timeline, "call")
			require.Len(t, calls, len(c.traced), p.transcript())
			for _, rank := range c.traced {
				require.Contains(t, calls[rank], "Barrier")
			}
			require.Contains(t, p.stderr.String(), "Farside statistics: "+strconv.Itoa(len(c.traced)))
			svg, err := os.ReadFile(heatMap)
			require.NoError(t, err)
			require.Contains(t, string(svg), "</svg>")
		})
	}
}
