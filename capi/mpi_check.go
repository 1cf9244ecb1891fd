package main

// #include "checker.h"
// #include "shared.h"
// #include "mpi_host.h"
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/engine"
)

// messageClocks carries the checker's clocks beside MPI's messages. mpi/check.c tells how.
//
// Errors of communication are dropped. They come with a lost rank, which the program's own call meets.
//
// The locks, in order: taking, the engine's polling lock, mu.
type messageClocks struct {
	pool    *engine.Pool // of MPI_COMM_WORLD
	checker *check.Checker
	ctx     *engine.Context
	uncheck func()

	// taking is held until the checker has what was taken, since another thread's receive may need the same deposit.
	taking sync.Mutex

	mu          sync.Mutex
	deposits    map[int][]byte // by sender
	posted      []byte         // this rank's clock when it last posted a receive
	persistent  map[int]bool   // the ranks that a persistent request may send to
	synchronous map[int]bool   // the ranks that a request may be a synchronous send to
}

var (
	messages         messageClocks
	messagesExpected atomic.Bool
)

var errUnseenMessages = errors.New("the race checker would not see MPI's messages: run the program with farside mpi --check, and start it with MPI_Init")

// Handlers' identifiers are arbitrary, and the same on every rank.
const (
	depositHandler = 0x6d70692d636b0000 + iota
	postedHandler
)

// checkMPIPool shows the program to a new pool's checker, if it has one.
func checkMPIPool(pool *engine.Pool) error {
	c := check.Of(pool)
	if c == nil {
		return nil
	}
	if !messagesExpected.Load() {
		return errUnseenMessages
	}
	messages.pool, messages.checker, messages.uncheck = pool, c, startChecking(pool)
	return nil
}

// endMPIChecking follows the closing of the pools. It returns the checker's status if that has failed the job, or else 0.
func endMPIChecking(closed error) int {
	if messages.checker == nil {
		return 0
	}
	messages.uncheck()
	abort, ok := errors.AsType[*engine.AbortError](closed)
	if !ok || abort.Status != check.Status {
		return 0
	}
	if messages.pool.Rank() == 0 {
		fmt.Fprintln(os.Stderr, "farside:", abort)
	}
	return abort.Status
}

//export farside_go_mpi_check_expect
func farside_go_mpi_check_expect(hooks unsafe.Pointer) C.error_class {
	messagesExpected.Store(true)
	C.farside_fill_hooks((*C.struct_check_hooks)(hooks))
	return C.CLASS_NONE
}

//export farside_go_mpi_check_start
func farside_go_mpi_check_start() C.error_class {
	m := &messages
	if m.checker == nil {
		return toClass(errors.New("the setting check is off"))
	}
	m.ctx = m.pool.NewContext().Internal()
	m.deposits, m.persistent, m.synchronous = map[int][]byte{}, map[int]bool{}, map[int]bool{}
	m.pool.SetHandler(depositHandler, m.takeDeposit)
	m.pool.SetHandler(postedHandler, func(int, []byte) []byte {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.posted
	})
	return C.CLASS_NONE
}

func (m *messageClocks) takeDeposit(from int, clock []byte) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.deposits[from] = later(clock, m.deposits[from])
	return nil
}

// later returns a new clock that knows what both do. Two threads' clocks may arrive in either order.
func later(clock, other []byte) []byte {
	joined, order := slices.Clone(clock), binary.LittleEndian
	for i := 0; i+8 <= min(len(joined), len(other)); i += 8 {
		order.PutUint64(joined[i:], max(order.Uint64(joined[i:]), order.Uint64(other[i:])))
	}
	return joined
}

//export farside_go_mpi_check_message
func farside_go_mpi_check_message(event C.enum_message_event, peer C.int) C.error_class {
	switch m, rank := &messages, int(peer); event {
	case C.MESSAGE_SENDING:
		m.deposit(rank)
	case C.MESSAGE_POSTING:
		m.post()
	case C.MESSAGE_RECEIVED:
		m.take(func(sender int) bool { return sender == rank })
	case C.MESSAGE_MATCHED:
		m.fetchPosted(rank)
	case C.MESSAGE_PERSISTENT:
		m.add(m.persistent, rank)
	case C.MESSAGE_SYNCHRONOUS:
		m.add(m.synchronous, rank)
	case C.MESSAGE_STARTING:
		m.post()
		m.deposit(m.members(m.persistent)...)
	case C.MESSAGE_COMPLETED:
		m.take(func(int) bool { return true })
		m.fetchPosted(m.members(m.synchronous)...)
	}
	return C.CLASS_NONE
}

func (m *messageClocks) add(set map[int]bool, rank int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	set[rank] = true
}

func (m *messageClocks) members(set map[int]bool) []int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(set))
}

func (m *messageClocks) deposit(ranks ...int) {
	clock := m.checker.Release()
	for _, rank := range ranks {
		_, _ = m.ctx.Call(rank, depositHandler, clock)
	}
}

func (m *messageClocks) take(wanted func(sender int) bool) {
	m.taking.Lock()
	defer m.taking.Unlock()
	var clocks [][]byte
	m.mu.Lock()
	for sender, clock := range m.deposits {
		if wanted(sender) {
			clocks = append(clocks, clock)
			delete(m.deposits, sender)
		}
	}
	m.mu.Unlock()
	for _, clock := range clocks {
		_ = m.checker.Acquire(clock)
	}
}

func (m *messageClocks) post() {
	clock := m.checker.Release()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.posted = later(clock, m.posted)
}

func (m *messageClocks) fetchPosted(ranks ...int) {
	for _, rank := range ranks {
		if clock, _ := m.ctx.Call(rank, postedHandler, nil); len(clock) > 0 {
			_ = m.checker.Acquire(clock)
		}
	}
}

func (m *messageClocks) clockAt(p *C.uint64_t) []byte {
	return bytesAt(C.const_pointer(p), C.size_t(8*m.pool.Size()))
}

//export farside_go_mpi_check_release
func farside_go_mpi_check_release(clock *C.uint64_t) C.error_class {
	copy(messages.clockAt(clock), messages.checker.Release())
	return C.CLASS_NONE
}

//export farside_go_mpi_check_acquire
func farside_go_mpi_check_acquire(clock *C.uint64_t) C.error_class {
	return toClass(messages.checker.Acquire(messages.clockAt(clock)))
}

// describeOperation names the routine, and the buffers that MPI leaves in use until the operation is complete,
// though osc may be done with them at once.
func describeOperation(o *C.struct_operation) {
	C.farside_name_caller(o.routine)
	keep := func(i C.int, side *C.struct_side, address unsafe.Pointer, written C.bool) {
		if side.layout == nil && side._type < C.BASICS && side.count > 0 { // so it is contiguous
			C.farside_keep(i, C.uintptr_t(uintptr(address)), C.size_t(side.count)*C.size_t(datatypes.get(side._type).Size()), written)
		}
	}
	keep(0, &o.origin, o.origin.address, false)
	if o.verb == C.VERB_COMPARE_AND_SWAP {
		keep(1, &o.origin, o.compare, false)
	}
	if o.verb == C.VERB_COMPARE_AND_SWAP || o.verb == C.VERB_FETCH_AND_OP {
		keep(2, &o.result, o.result.address, true)
	}
}
