// Target calls the marker functions on several threads, once for each line of its input, and answers
// each line when it is done.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"sync"

	"github.com/farside/farside/internal/trace"
)

func init() { runtime.LockOSThread() } // keeps the callers off the thread whose id is the process's

func main() {
	fmt.Println("ready")
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		var threads sync.WaitGroup
		for range 4 {
			threads.Go(mark)
		}
		threads.Wait()
		fmt.Println("done")
	}
}

func mark() {
	runtime.LockOSThread()
	for range 25 {
		trace.Waited(trace.WaitFlush, 1500)
	}
	trace.Waited(trace.WaitLock, 1<<20-1)
	trace.Waited(trace.WaitLock, 1<<20)
	trace.Waited(trace.WaitBarrier, 5e9)
	trace.Waited(trace.WaitOther, -3)
	trace.Waited(200, 1)
	trace.Registered(1 << 40)
	trace.Released(4096)
}
