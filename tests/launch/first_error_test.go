package launch

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/osc"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

var errNoInput = errors.New("cannot read my input")

func orDie[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A mixed is one rank's view of a program in which rank 1 gives up, while the others wait for it.
type mixed struct {
	world       *shmem.Team
	comm        *osc.Comm
	fault, wait string
}

func (m mixed) work() error {
	var flag *int64
	var win *osc.Win[int64]
	var me int
	if m.world != nil {
		me, flag = m.world.MyPE(), orDie(shmem.New[int64](m.world))
	}
	if m.comm != nil && m.wait == "Barrier beside user memory" {
		orDie(osc.Create(m.comm, make([]int64, 1)))
	}
	if m.comm != nil {
		me, win = m.comm.Rank(), orDie(osc.Allocate[int64](m.comm, 1))
	}
	if me == 1 && m.fault == "panic" {
		panic(errNoInput)
	} else if me == 1 {
		return errNoInput
	}
	switch m.wait {
	case "Barrier", "Barrier beside user memory":
		m.world.Barrier()
	case "Barrier beside a signal handler":
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, syscall.SIGUSR1)
		go func() { <-signals }()
		m.world.Barrier()
	case "WaitUntil":
		shmem.WaitUntil(m.world, flag, shmem.NE, 0)
	case "goroutines":
		var all sync.WaitGroup
		for range 3 {
			all.Go(func() { shmem.WaitUntil(m.world, flag, shmem.NE, 0) })
		}
		all.Wait()
	case "GetValue":
		for shmem.GetValue(m.world.PE(1), flag) == 0 {
			time.Sleep(time.Millisecond)
		}
	case "osc Barrier":
		return m.comm.Barrier()
	case "Fence":
		return win.Fence()
	case "Start":
		return win.Start([]int{1})
	case "FetchAndOp":
		for err := win.LockAll(); ; time.Sleep(time.Millisecond) {
			if err != nil {
				return err
			}
			_, err = win.FetchAndOp(0, osc.At{Rank: 1}, osc.NoOp)
		}
	}
	return errors.New("outlived the wait")
}

func (m mixed) deferOsc() error {
	m.comm = orDie(osc.Init())
	defer m.comm.Close()
	return m.work()
}

func (m mixed) deferOscInClosure() (err error) {
	m.comm = orDie(osc.Init())
	defer func() { err = errors.Join(err, m.comm.Close()) }()
	return m.work()
}

func (m mixed) deferShmem(next func(mixed) error) error {
	m.world = orDie(shmem.Init())
	defer m.world.Close()
	return next(m)
}

func fatal(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// forms are the ways in which programs open and close the library.
var forms = map[string]func(m mixed){
	"shmem.Main": func(m mixed) { shmem.Main(func(w *shmem.Team) error { m.world = w; return m.work() }) },
	"osc.Main":   func(m mixed) { osc.Main(func(c *osc.Comm) error { m.comm = c; return m.work() }) },
	"shmem.Run":  func(m mixed) { fatal(shmem.Run(func(w *shmem.Team) error { m.world = w; return m.work() })) },
	"shmem.Main defers osc": func(m mixed) {
		shmem.Main(func(w *shmem.Team) error {
			m.world, m.comm = w, orDie(osc.Init())
			defer m.comm.Close()
			return m.work()
		})
	},
	"osc.Main defers shmem": func(m mixed) {
		osc.Main(func(c *osc.Comm) error {
			m.world, m.comm = orDie(shmem.Init()), c
			defer m.world.Close()
			return m.work()
		})
	},
	"osc deeper in shmem.Main": func(m mixed) { shmem.Main(func(w *shmem.Team) error { m.world = w; return m.deferOsc() }) },
	"shmem deeper in osc.Main": func(m mixed) {
		osc.Main(func(c *osc.Comm) error { m.comm = c; return m.deferShmem(mixed.work) })
	},
	"shmem deeper in shmem.Main": func(m mixed) { shmem.Main(func(*shmem.Team) error { return m.deferShmem(mixed.work) }) },
	"osc":                        func(m mixed) { fatal(m.deferOsc()) },
	"osc in a closure":           func(m mixed) { fatal(m.deferOscInClosure()) },
	"shmem":                      func(m mixed) { fatal(m.deferShmem(mixed.work)) },
	"shmem and osc":              func(m mixed) { fatal(m.deferShmem(mixed.deferOsc)) },
	"wpool and osc": func(m mixed) {
		defer orDie(wpool.Open()).Close()
		fatal(m.deferOsc())
	},
}

func init() {
	roles["give-up"] = func(args []string) { forms[args[0]](mixed{fault: args[1], wait: args[2]}) }
	roles["healthy"] = func(args []string) { healthy[args[0]]() }
}

func TestARanksFirstErrorIsShownAndBlamed(t *testing.T) {
	t.Parallel()
	for i, c := range []struct{ form, fault, wait string }{
		{"osc.Main", "error", "FetchAndOp"},
		{"osc.Main", "panic", "Fence"},
		{"shmem.Main", "error", "goroutines"},
		{"shmem.Run", "error", "goroutines"},
		{"shmem.Main defers osc", "error", "Barrier"},
		{"shmem.Main defers osc", "error", "GetValue"},
		{"shmem.Main defers osc", "error", "osc Barrier"},
		{"shmem.Main defers osc", "error", "Barrier beside user memory"},
		{"shmem.Main defers osc", "panic", "FetchAndOp"},
		{"osc.Main defers shmem", "error", "Fence"},
		{"osc.Main defers shmem", "error", "WaitUntil"},
		{"osc deeper in shmem.Main", "error", "Barrier"},
		{"osc deeper in shmem.Main", "error", "WaitUntil"},
		{"osc deeper in shmem.Main", "error", "Barrier beside a signal handler"},
		{"osc deeper in shmem.Main", "error", "Fence"},
		{"shmem deeper in osc.Main", "error", "Start"},
		{"shmem deeper in osc.Main", "error", "Barrier"},
		{"shmem deeper in shmem.Main", "error", "Barrier"},
		{"shmem deeper in shmem.Main", "error", "WaitUntil"},
		{"osc", "panic", "FetchAndOp"},
		{"osc", "panic", "osc Barrier"},
		{"osc", "error", "osc Barrier"},
		{"osc", "error", "Start"},
		{"osc in a closure", "panic", "FetchAndOp"},
		{"shmem", "panic", "GetValue"},
		{"shmem", "panic", "Barrier"},
		{"shmem", "error", "Barrier"},
		{"shmem", "error", "WaitUntil"},
		{"shmem and osc", "error", "Barrier"},
		{"shmem and osc", "error", "Fence"},
		{"wpool and osc", "panic", "FetchAndOp"},
	} {
		for j, transports := range []string{"shm", "tcp"} {
			if testing.Short() && i%2 != j {
				continue
			}
			t.Run(strings.Join([]string{c.form, c.fault, c.wait, transports}, ","), func(t *testing.T) {
				t.Parallel()
				p := job(t, "-n", "3", "--set", "transports="+transports, role("give-up", c.form, c.fault, c.wait)).start()
				require.NotZero(t, p.wait(), p.transcript())
				p.expectComplaints(errNoInput.Error())
				if underRun := strings.Contains(c.form, "Main") || strings.Contains(c.form, "Run"); underRun || c.fault == "panic" {
					// Otherwise each rank prints its own error and exits, in an order that the library cannot promise.
					p.expectComplaints("farside: rank 1 ")
				}
				if strings.Contains(c.form, "Main") {
					require.Equal(t, 1, strings.Count(p.stderr.String(), errNoInput.Error()), p.transcript())
					require.Equal(t, c.fault == "panic", strings.Contains(p.stderr.String(), "goroutine "), p.transcript())
				}
			})
		}
	}
}

// late is longer than any time after which a stall is acted on.
const late = 4 * time.Second

// healthy are programs that resemble those above, and must succeed. Each prints what it has seen.
var healthy = map[string]func(){
	"a goroutine satisfies the wait": func() {
		shmem.Main(func(w *shmem.Team) error {
			if flag := orDie(shmem.New[int64](w)); w.MyPE() == 0 {
				go func() { <-time.After(late); shmem.AtomicSet(w.PE(0), flag, 7) }()
				fmt.Println(shmem.WaitUntil(w, flag, shmem.NE, 0))
			}
			return nil
		})
	},
	"a slow rank satisfies the wait": func() {
		shmem.Main(func(w *shmem.Team) error {
			switch flag := orDie(shmem.New[int64](w)); w.MyPE() {
			case 0:
				fmt.Println(shmem.WaitUntil(w, flag, shmem.NE, 0))
			case 1:
				time.Sleep(late)
				shmem.PutValue(w.PE(0), flag, 7)
			}
			return nil
		})
	},
	"Close completes a slow rank's put": func() {
		shmem.Main(func(w *shmem.Team) error {
			// Every rank has a goroutine that waits, so only the census tells that the job has not stalled.
			stop, mem, c := orDie(shmem.New[int64](w)), make([]int64, 1), orDie(osc.Init())
			w.Go(func() error { shmem.WaitUntil(w, stop, shmem.NE, 0); return nil })
			defer func() {
				if shmem.AtomicSet(w.PE(w.MyPE()), stop, 1); w.MyPE() == 0 {
					fmt.Println(mem[0])
				}
			}()
			defer c.Close()
			win := orDie(osc.Create(c, mem))
			if err := win.Fence(); err != nil || w.MyPE() != 1 {
				return err
			}
			time.Sleep(late)
			return win.Put([]int64{7}, osc.At{})
		})
	},
	"interfaces close in different orders": func() {
		w, c := orDie(shmem.Init()), orDie(osc.Init())
		orDie(osc.Allocate[int](c, 1))
		if w.MyPE() == 0 {
			fatal(errors.Join(w.Close(), c.Close()))
			fmt.Println(7)
		} else {
			fatal(errors.Join(c.Close(), w.Close()))
		}
	},
	"every rank recovers": func() {
		c := orDie(osc.Init())
		defer func() {
			if v := recover(); c.Rank() == 0 {
				fmt.Println(v)
			}
			fatal(c.Close())
		}()
		panic(7)
	},
	"one rank recovers and closes while the others work": func() {
		w := orDie(shmem.Init())
		defer func() {
			if v := recover(); v != nil {
				fmt.Println(v)
			}
			fatal(w.Close())
		}()
		if w.MyPE() == 1 {
			panic(7)
		}
		time.Sleep(4 * time.Second) // longer than a Close waits during a panic
	},
	"one rank recovers and goes on": func() {
		shmem.Main(func(w *shmem.Team) error {
			func() {
				defer func() { _ = recover() }()
				c := orDie(osc.Init())
				defer c.Close()
				if orDie(osc.Allocate[int](c, 1)); c.Rank() == 1 {
					panic("recovered")
				}
			}()
			if w.Barrier(); w.MyPE() == 0 {
				fmt.Println(7)
			}
			return nil
		})
	},
	"the function defers its own world's Close": func() {
		osc.Main(func(c *osc.Comm) error {
			defer c.Close()
			if c.Rank() == 0 {
				fmt.Println(7)
			}
			return c.Barrier()
		})
	},
}

func TestAHealthyJobIsNotTakenForAStalledOne(t *testing.T) {
	t.Parallel()
	for name := range healthy {
		for _, transports := range []string{"shm", "tcp"} {
			t.Run(name+","+transports, func(t *testing.T) {
				t.Parallel()
				p := job(t, "-n", "3", "--set", "transports="+transports, role("healthy", name)).expect(0)
				require.Equal(t, "7\n", p.stdout.String()+p.stderr.String())
			})
		}
	}
}
