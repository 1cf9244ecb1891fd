package lock

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/trace"
)

// A MutexWord is one member's copy of a mutex: a Mellor-Crummey and Scott queue in 8 bytes.
// The mutex is unlocked when every copy is zero. Members are numbered from 1 in it.
type MutexWord struct {
	// The tail is the last member in the queue. Only the home's is used, and only through a context.
	tail uint32 //nolint:unused // a blank field would be left out of comparisons
	// node is this member's place in the queue. Its predecessor adds granted, its successor adds
	// its own number times nextUnit, and the member clears it once neither can write any more.
	node uint32
}

const (
	tailOffset, nodeOffset = 0, 4

	granted  = 1
	nextUnit = 2
)

// Members finds each member's memory. Symmetric memory is one.
type Members interface {
	Remote(member int) *engine.Remote
}

// A MemberList is [Members] that are listed one by one.
type MemberList []engine.Remote

// Remote implements [Members].
func (l MemberList) Remote(member int) *engine.Remote { return &l[member] }

// A Mutex says where a mutex lives. Members agree on all of it but the contexts, Self and Word.
type Mutex struct {
	Context  *engine.Context // the user's, which an unlock flushes
	Internal *engine.Context // from Context.Internal; carries the protocol
	Members  Members
	Size     int            // how many there are
	Self     int            // an index in Members
	AtHome   *engine.Remote // that of the member which has the tail
	Offset   int64          // of the word in each member's memory, which the caller has checked
	Word     *MutexWord     // this member's copy
	Space    string         // names the memory in reports, as in "heap"
	Scope    uint64         // as in [engine.Dependency]
}

func (m *Mutex) String() string {
	return "lock at " + m.Space + "+0x" + strconv.FormatInt(m.Offset, 16)
}

// dependency is that of a wait for those ranks to pass the mutex on.
func (m *Mutex) dependency(ranks []int) engine.Dependency {
	home := m.AtHome
	memory := engine.DeriveID(engine.DeriveID(m.Scope, uint64(home.Rank)), home.Key)
	return engine.Dependency{Ranks: ranks, ID: engine.DeriveID(memory, uint64(m.Offset)), Scope: m.Scope}
}

// observed shows the observer a lock or an unlock.
func (m *Mutex) observed(began int64, kind engine.SyncKind) {
	if kind == engine.SyncLock {
		check.Of(m.Context.Pool()).Locked(m.AtHome.Rank, m.dependency(nil).ID, check.Exclusive)
	}
	m.Context.Pool().EndSync(began, engine.Sync{Kind: kind, Rank: m.AtHome.Rank, ID: m.dependency(nil).ID})
}

func (m *Mutex) ticket() uint64 { return uint64(m.Self + 1) }

func (m *Mutex) onTail(op apply.AtomicOp, operand, compare uint64) (prev uint64, err error) {
	return m.Internal.FetchAtomic(m.AtHome, m.Offset+tailOffset, engine.Atomic{Op: op, Width: 4, Operand: operand, Compare: compare})
}

// signal adds to the node of the member with that ticket.
func (m *Mutex) signal(ticket, delta uint64) error {
	if ticket > uint64(m.Size) {
		return fmt.Errorf("%w: the %v was not zero at first, or has been overwritten", engine.ErrRange, m)
	}
	member, a := m.Members.Remote(int(ticket-1)), engine.Atomic{Op: apply.AtomicAdd, Width: 4, Operand: delta}
	if _, done := member.TryAtomic(m.Offset+nodeOffset, a); done {
		return nil
	}
	err := m.Internal.Signal(member, m.Offset+nodeOffset, a)
	if !m.Internal.Idle() {
		m.Internal.Push() // a batching context would keep the other member waiting
	}
	return err
}

// enqueue joins the queue, and returns the ticket of the member ahead, or 0 if it was empty.
func (m *Mutex) enqueue() (ahead uint64, err error) {
	prev, err := m.onTail(apply.AtomicSwap, m.ticket(), 0)
	if err != nil || prev == 0 {
		return 0, err
	}
	return prev, m.signal(prev, m.ticket()*nextUnit)
}

// enterIfEmpty joins the queue only if that acquires the mutex.
func (m *Mutex) enterIfEmpty() (acquired bool, err error) {
	prev, err := m.onTail(apply.AtomicCompareSwap, m.ticket(), 0)
	return err == nil && prev == 0, err
}

// ranks returns those whose loss ends a wait for the mutex. Nil means any.
func (m *Mutex) ranks() (ranks []int) {
	if pool := m.Context.Pool(); m.Size < pool.Size() && pool.Survives() {
		for i := range m.Size {
			ranks = append(ranks, m.Members.Remote(i).Rank)
		}
	}
	return ranks
}

// awaitGrant waits for the member with that ticket to pass the mutex on.
func (m *Mutex) awaitGrant(ctx context.Context, ahead uint64) error {
	return m.await(ctx, granted, m.dependency(m.Context.Pool().Ranks()[m.Members.Remote(int(ahead-1)).Rank:][:1]))
}

// await waits until the node has any of the bits in mask.
func (m *Mutex) await(ctx context.Context, mask uint32, d engine.Dependency) error {
	w := engine.Wait{Ctx: ctx, Class: trace.WaitLock, Lock: m, Ranks: m.ranks(), Dependency: d}
	w.Watch(apply.BytesOf(&m.Word.node))
	return m.Context.Pool().Wait(&w, func() bool { return atomic.LoadUint32(&m.Word.node)&mask != 0 })
}

// dequeue leaves the head of the queue, and grants the mutex to the next member.
func (m *Mutex) dequeue(ctx context.Context) error {
	node := &m.Word.node
	if atomic.LoadUint32(node) < nextUnit {
		prev, err := m.onTail(apply.AtomicCompareSwap, 0, m.ticket())
		if err != nil {
			return err
		}
		if prev == m.ticket() {
			atomic.StoreUint32(node, 0)
			return nil
		}
		// A successor has taken the tail, and is about to say who it is.
		if err := m.await(ctx, ^uint32(granted), engine.Dependency{}); err != nil {
			return err
		}
	}
	// Nobody writes the node again until this member is back, so clearing it can wait for the handover.
	err := m.signal(uint64(atomic.LoadUint32(node)/nextUnit), granted)
	atomic.StoreUint32(node, 0)
	return err
}

func (m *Mutex) within(mem []byte) bool {
	return sys.Address(apply.BytesOf(m.Word))-sys.Address(mem) < uint64(len(mem))
}
