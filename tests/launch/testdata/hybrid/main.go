// Hybrid uses MPI and OpenSHMEM in the order that the letters of its first argument give. M and S start one.
// m and s use it to add up the ranks, counted from 1, and then end it. At A, rank 1 calls MPI_Abort.
// X has the program end through the C library's exit.
//
// The second argument is a build of mpipart.c, which M loads as Python would: late, and outside the global scope.
// Rank 0 exits first, so that a launcher which takes that for a failure cuts the others' output off.
package main

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>

static int call(char *library, char *name, int argument) {
	return ((int (*)(int))dlsym(dlopen(library, RTLD_NOW), name))(argument);
}
*/
import "C"

import (
	"fmt"
	"log"
	"os"
	"runtime"
	"time"

	"github.com/farside/farside/shmem"
)

func mpi(name string, argument int) int {
	return int(C.call(C.CString(os.Args[2]), C.CString("mpipart_"+name), C.int(argument)))
}

func main() {
	runtime.LockOSThread()
	var world *shmem.Team
	var rank, byMPI, byShmem int
	for _, step := range os.Args[1] {
		var err error
		switch step {
		case 'M':
			mpi("init", 0)
			rank = mpi("rank", 0)
		case 'S':
			if world, err = shmem.Init(); err == nil {
				rank = world.MyPE()
			}
		case 'm':
			byMPI = mpi("sum", rank+1)
			mpi("finalize", 0)
		case 's':
			byShmem = shmem.ReduceValue(world, rank+1, shmem.Sum[int])
			err = world.Close()
		case 'A':
			if rank == 1 {
				mpi("abort", 7)
			}
			time.Sleep(time.Hour)
		case 'X':
			defer C.exit(0)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
	if rank > 0 {
		time.Sleep(200 * time.Millisecond)
	}
	fmt.Printf("%d: MPI %d, OpenSHMEM %d\n", rank, byMPI, byShmem)
}
