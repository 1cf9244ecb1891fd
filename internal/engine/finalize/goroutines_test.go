package finalize

import (
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The dumps are the runtime's own, so a Go release that changes their form fails here.
func TestWhichGoroutinesCanAct(t *testing.T) {
	var group sync.WaitGroup
	var mutex sync.Mutex
	group.Add(1)
	mutex.Lock()
	defer group.Done()
	defer mutex.Unlock()
	ended := t.Context().Done()
	for status, c := range map[string]struct {
		block func()
		want  goroutineState
	}{
		"sync.WaitGroup.Wait": {group.Wait, idle},
		"sync.Mutex.Lock":     {func() { mutex.Lock(); defer mutex.Unlock() }, idle},
		"chan receive":        {func() { <-ended }, active},
		"sleep":               {func() { time.Sleep(time.Minute) }, active},
	} {
		id := make(chan string)
		go func() {
			own := make([]byte, 64)
			name, _, _ := strings.Cut(string(own[:runtime.Stack(own, false)]), "[")
			id <- name
			c.block()
		}()
		header, trace := <-id+"["+status, ""
		for found := false; !found; time.Sleep(time.Millisecond) {
			_, trace, found = strings.Cut(dumpAll(), header)
		}
		trace, _, _ = strings.Cut(trace, "\n\n")
		require.Equal(t, c.want, classify(strings.ReplaceAll(header+trace, self, "main.")), trace)
	}
}

func FuzzClassify(f *testing.F) {
	f.Add(dumpAll())
	f.Add("goroutine 1 [select]:\n")
	f.Fuzz(func(t *testing.T, trace string) {
		if !strings.Contains(trace, "\n") {
			require.Equal(t, active, classify(trace), "it has no frames")
		}
		require.LessOrEqual(t, classify(trace), idle)
	})
}
