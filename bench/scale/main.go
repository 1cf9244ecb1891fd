// Scale shows how a job's costs grow with its ranks. It simulates a cluster in one process, and counts bytes and messages.
// With -processes it runs and times real jobs on this host instead.
//
//	go run ./bench/scale [-ranks 4096] [-per-host 64] [-pmi1=false]
//	go run ./bench/scale -processes
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/launcher"
	"github.com/farside/farside/shmem"
)

const idleTime = 3 * time.Second

func main() {
	ranks, perHost := flag.Int("ranks", 4096, "the most ranks to simulate"), flag.Int("per-host", 64, "simulated ranks on a host, a power of two up to 128")
	plainPMI := flag.Bool("pmi1", true, "simulate a launcher that serves only PMI-1")
	processes := flag.Bool("processes", false, "run real jobs")
	switch flag.Parse(); {
	case flag.NArg() == 1:
		shmem.Main(func(world *shmem.Team) error { return rank(world, flag.Arg(0)) })
	case *processes:
		runProcesses()
	case *ranks < 256 || *perHost < 1 || *perHost > 128 || *perHost&(*perHost-1) != 0:
		log.Fatal("-ranks is at least 256, and -per-host a power of two up to 128")
	default:
		simulate(*ranks, *perHost, *plainPMI)
	}
}

func runProcesses() {
	fmt.Println("| Path | Ranks | Start and stop | Own memory, most | Descriptors, median / most | Messages in a barrier, most | Idle CPU, most |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|")
	for _, transport := range []string{"shm", "tcp"} {
		for _, ranks := range []int{2, 4, 16, 64, 256} {
			var times []time.Duration
			for range 5 {
				began := time.Now()
				launch(ranks, transport, "start")
				times = append(times, time.Since(began))
			}
			slices.Sort(times)
			fmt.Printf("| %s | %d | %d ms | %s |\n", transport, ranks, times[2].Milliseconds(), launch(ranks, transport, "measure"))
		}
	}
}

func launch(ranks int, transport, role string) string {
	self, err := os.Executable()
	if err != nil {
		log.Fatal(err)
	}
	var out bytes.Buffer
	job := launcher.Job{
		Programs: []launcher.Program{{Ranks: ranks, Path: self, Args: []string{role}}},
		Settings: []string{"transports=" + transport}, Stdout: &out, Stderr: os.Stderr,
	}
	if err := job.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	return out.String()
}

// rank exchanges a word with its neighbours, and measures itself while it waits for PE 0.
func rank(world *shmem.Team, role string) error {
	if role == "start" {
		world.Barrier()
		return nil
	}
	me, n := world.MyPE(), world.NPEs()
	words, err := shmem.Alloc[int64](world, 3)
	if err != nil {
		return err
	}
	shmem.PutValue(world.PE((me+1)%n), &words[0], int64(me))
	shmem.PutValue(world.PE((me+n-1)%n), &words[1], int64(me))
	world.Barrier()
	if words[0] != int64((me+n-1)%n) || words[1] != int64((me+1)%n) {
		return fmt.Errorf("the neighbours sent %v", words[:2])
	}
	pool := (*engine.Pool)(world.Pool())
	messages := pool.MessagesSent()
	world.Barrier()
	messages = pool.MessagesSent() - messages

	before, began := cpuTime(), time.Now()
	if me == 0 {
		time.Sleep(idleTime)
	} else {
		shmem.WaitUntil(world, &words[2], shmem.NE, 0)
	}
	idle := 100 * float64(cpuTime()-before) / float64(time.Since(began))
	shmem.AtomicSet(world.PE((me+1)%n), &words[2], 1)

	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	descriptors := make([]int, n)
	shmem.FCollect(world, descriptors, []int{len(open) - 1})
	slices.Sort(descriptors)
	most := []float64{ownMiB(), float64(messages), idle}
	shmem.Reduce(world, most, most, shmem.Max)
	if me == 0 {
		fmt.Printf("%.1f MiB | %d / %d | %.0f | %.2f%%", most[0], descriptors[n/2], descriptors[n-1], most[1], most[2])
	}
	return nil
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// ownMiB is the process's anonymous and shared memory and its page tables: all but the program's file.
func ownMiB() (total float64) {
	status, _ := os.ReadFile("/proc/self/status")
	for line := range strings.Lines(string(status)) {
		if f := strings.Fields(line); len(f) == 3 && slices.Contains([]string{"RssAnon:", "RssShmem:", "VmPTE:"}, f[0]) {
			kib, _ := strconv.ParseFloat(f[1], 64)
			total += kib / 1024
		}
	}
	return total
}
