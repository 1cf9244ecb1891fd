package launch

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/farside/farside/internal/bootstrap"
	"github.com/farside/farside/internal/config"
)

// These roles use the launcher's connection alone, without the engine.
func init() {
	roles["gather"] = gather
	roles["idle"] = func([]string) {
		s := meet()
		announce(s.Rank())
		time.Sleep(time.Hour)
	}
	roles["fault"] = fault
	roles["witness"] = witness
	roles["survive"] = func(args []string) {
		s := meet()
		if s.Rank() == 1 {
			die()
		}
		fmt.Println(s.Allgather(make([]byte, s.Size()), []byte{0}))
		if len(args) > 0 {
			s.Abort(5, "cannot go on alone")
		}
		time.Sleep(time.Second) // longer than a failed job's grace
		must(s.Leave())
		fmt.Println("survived")
	}
}

func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func announce(rank int) { fmt.Println("ready", rank, os.Getpid()) }

func die() {
	must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	time.Sleep(time.Hour)
}

// meet joins the job, and returns when every rank has.
func meet() *bootstrap.Session {
	settings, err := config.Load(nil, os.Environ())
	must(err)
	s, err := bootstrap.Join(settings)
	must(err)
	must(s.Allgather(nil, nil))
	return s
}

// gather joins args[0] times, and checks allgathers of many lengths.
func gather(args []string) {
	joins, _ := strconv.Atoi(args[0])
	var s *bootstrap.Session
	for range joins {
		s = meet()
		for _, n := range []int{1, 383, 384, 385, 1500} {
			block := func(rank int) []byte { return bytes.Repeat([]byte{byte(rank), '\n', ' ', '=', byte(n)}, n)[:n] }
			all := make([]byte, n*s.Size())
			must(s.Allgather(all, block(s.Rank())))
			for rank := range s.Size() {
				if !slices.Equal(all[rank*n:][:n], block(rank)) {
					must(fmt.Errorf("rank %d has a wrong block %d of %d bytes", s.Rank(), rank, n))
				}
			}
		}
		must(s.Leave())
	}
	fmt.Printf("%d of %d\n", s.Rank(), s.Size())
}

// gathered is what the gather role prints, sorted.
func gathered(size int) []string {
	var lines []string
	for rank := range size {
		lines = append(lines, fmt.Sprintf("%d of %d", rank, size))
	}
	return slices.Sorted(slices.Values(lines))
}

// fault has rank args[0] fail in the manner args[1], while the others compute for ever.
func fault(args []string) {
	s := meet()
	if strconv.Itoa(s.Rank()) == args[0] {
		status, _ := strconv.Atoi(args[len(args)-1])
		switch args[1] {
		case "exit":
			os.Exit(status)
		case "abort":
			s.Abort(status, "out of luck")
		case "kill":
			die()
		}
	}
	time.Sleep(time.Hour)
}

// witness has every rank but the last lose the last and exit at once. The last falls silent,
// or exits with the status args[0] when it hears of that.
func witness(args []string) {
	s := meet()
	if s.Rank() < s.Size()-1 {
		s.Lost(s.Size()-1, "connection reset")
		s.Abort(9, "a consequence")
		os.Exit(9)
	}
	<-s.Failed()
	if len(args) > 0 {
		status, _ := strconv.Atoi(args[0])
		os.Exit(status)
	}
	must(syscall.Kill(os.Getpid(), syscall.SIGSTOP))
	time.Sleep(time.Hour)
}
