// Package mpi is a small binding to a real MPI. Build it with that MPI's compiler: CC=mpicc.
//
// Only the main goroutine may call it. An error in MPI ends the job, which is MPI's default,
// so the methods that return an error do so only to fit an interface.
package mpi

/*
#include <mpi.h>
#include <stdlib.h>

// Handles are macros, which cgo cannot always read.
static MPI_Comm world(void) { return MPI_COMM_WORLD; }
static MPI_Datatype byte_type(void) { return MPI_BYTE; }

// Nothing is sent on quiet: a probe that finds a message may return without making progress.
static MPI_Comm quiet;

static void start(void) {
	int provided;
	MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
	MPI_Comm_dup(MPI_COMM_WORLD, &quiet);
}

static void finish(void) {
	MPI_Comm_free(&quiet);
	MPI_Finalize();
}

// One call, so that Go cannot change threads between the question and the probe.
static void progress(void) {
	int is_main, found;
	MPI_Is_thread_main(&is_main);
	if (is_main)
		MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, quiet, &found, MPI_STATUS_IGNORE);
}
*/
import "C"

import (
	"runtime"
	"slices"
	"unsafe"
)

// MPI is called from one thread, the process's first.
func init() { runtime.LockOSThread() }

// A Comm is a communicator. It is also a wpool.Group, which is all that Farside needs to start.
type Comm struct{ handle C.MPI_Comm }

// Init starts MPI, and returns the communicator of all ranks.
func Init() Comm {
	C.start()
	return Comm{C.world()}
}

// Finalize ends MPI.
func Finalize() { C.finish() }

// Progress lets MPI advance its messages. It is for wpool.WithProgress, and does nothing off the main goroutine.
func Progress() { C.progress() }

// Abort ends the job.
func (c Comm) Abort(status int) { C.MPI_Abort(c.handle, C.int(status)) }

// Rank returns the caller's rank.
func (c Comm) Rank() int {
	var rank C.int
	C.MPI_Comm_rank(c.handle, &rank)
	return int(rank)
}

// Size returns the number of ranks.
func (c Comm) Size() int {
	var size C.int
	C.MPI_Comm_size(c.handle, &size)
	return int(size)
}

// Split returns the communicator of the ranks that give the same colour, ordered by key.
func (c Comm) Split(colour, key int) (sub Comm) {
	C.MPI_Comm_split(c.handle, C.int(colour), C.int(key), &sub.handle)
	return sub
}

// Barrier returns when every rank has called it.
func (c Comm) Barrier() { C.MPI_Barrier(c.handle) }

// Allgather fills dst with every rank's src, in rank order.
func (c Comm) Allgather(dst, src []byte) error {
	_ = dst[:c.Size()*len(src)]
	C.MPI_Allgather(address(src), count(src), C.byte_type(), address(dst), count(src), C.byte_type(), c.handle)
	return nil
}

// Broadcast copies the root's buf into everyone's.
func (c Comm) Broadcast(buf []byte, root int) error {
	C.MPI_Bcast(address(buf), count(buf), C.byte_type(), C.int(root), c.handle)
	return nil
}

// Send sends a message.
func (c Comm) Send(message []byte, to int) {
	C.MPI_Send(address(message), count(message), C.byte_type(), C.int(to), 0, c.handle)
}

// Receive fills buf with the next message from a rank.
func (c Comm) Receive(buf []byte, from int) {
	var status C.MPI_Status
	C.MPI_Recv(address(buf), count(buf), C.byte_type(), C.int(from), 0, c.handle, &status)
}

// SendSynchronous sends a message, and returns once its receiver has begun to take it.
func (c Comm) SendSynchronous(message []byte, to int) {
	C.MPI_Ssend(address(message), count(message), C.byte_type(), C.int(to), 0, c.handle)
}

// StartReceive starts to receive n bytes from a rank. The function that it returns waits for them.
func (c Comm) StartReceive(n, from int) (wait func() []byte) {
	buf := unsafe.Slice((*byte)(C.malloc(C.size_t(n))), n) // MPI keeps the address, so it cannot be Go's
	var request C.MPI_Request
	C.MPI_Irecv(address(buf), count(buf), C.byte_type(), C.int(from), 0, c.handle, &request)
	return func() []byte {
		defer C.free(address(buf))
		var status C.MPI_Status
		C.MPI_Wait(&request, &status)
		return slices.Clone(buf)
	}
}

func address(b []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(b)) }

func count(b []byte) C.int {
	if int(C.int(len(b))) != len(b) {
		panic("mpi: a message of 2 GiB or more")
	}
	return C.int(len(b))
}
