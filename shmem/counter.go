package shmem

import (
	"cmp"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// BroadcastCounter gives every PE of the team, the caller too, src at the start of its symmetric
// dst, and then raises its symmetric *counter by one. It is one-sided: only the source calls it.
//
// It returns at once for any size. src is reusable when the request or a quiet completes, or when
// this call has raised the caller's own counter. Every target has the data after a quiet, and any
// that sees its counter rise has it then. One PE's calls reach each target in order.
func BroadcastCounter[T any](t *Team, dst, src []T, counter *int64) *Request {
	return t.startCounterOp(leading(t, dst, len(src)), apply.Bytes(src), 0, counter)
}

// AllToAllCounter cuts src into one equal block for each PE. Block j lands as block MyPE of the
// symmetric dst on PE j, whose counter then rises by one. So when every PE calls it, every counter
// rises by NPEs. dst must not overlap src. Otherwise it is like [BroadcastCounter].
func AllToAllCounter[T any](t *Team, dst, src []T, counter *int64) *Request {
	block := t.blockOf(len(src)) * sizeOf[T]()
	to, from := leading(t, dst, len(src)), apply.Bytes(src)
	if a, b := sys.Address(to), sys.Address(from); max(a, b)-min(a, b) < uint64(len(to)) {
		t.job.fail(noPE, invalid("dst overlaps src"))
	}
	return t.startCounterOp(to[t.MyPE()*block:][:block], from, block, counter)
}

// A Request follows a [BroadcastCounter] or an [AllToAllCounter] until its source is reusable.
// It may be dropped.
type Request struct {
	team   *Team
	ticket uint64
}

// Wait returns when the source is reusable. The targets may not have the data yet.
func (r *Request) Wait() {
	j := r.team.job
	j.must(j.stream.sendQueue.await(j.pool, r.ticket))
}

// Test reports whether [Request.Wait] would return at once. It may be polled.
func (r *Request) Test() bool {
	q := &r.team.job.stream.sendQueue
	return r.team.test(func() bool { return q.completed.Load() >= r.ticket })
}

// A counterOp is a put and then a signal to each PE of a team.
type counterOp struct {
	team          *Team
	src           []byte
	size, step    int // PE j gets size bytes from src[j*step:]
	data, counter place
}

type place struct {
	space  *engine.Symmetric
	offset int64
}

// A counterOp is left to the send queue if it takes longer than waking a goroutine would.
const (
	inlineBytes = 32 << 10
	bytesPerPE  = 256 // what a signal is reckoned at
)

func (t *Team) startCounterOp(dst, src []byte, step int, counter *int64) *Request {
	j, d := t.job, counterOp{team: t, src: src, size: len(dst), step: step}
	j.must(t.check())
	d.counter.space, d.counter.offset = j.locateWords(noPE, "counter", bytesOf(&t.ctx, counter), 8)
	if d.size > 0 {
		d.data.space, d.data.offset = j.locate(noPE, "dst", dst)
	}
	q := &j.stream.sendQueue
	if (d.size+bytesPerPE)*t.NPEs() <= inlineBytes && q.idle() {
		j.must(d.run(nil))
		return &t.finished
	}
	j.must(j.loss())
	return &Request{t, q.post(j.pool, d)}
}

// run sends to every PE. With a request, the transfers overlap. The caller's own copy comes last,
// so that its counter also says that src is reusable.
func (d *counterOp) run(request *engine.Request) (err error) {
	me, n := d.team.MyPE(), d.team.NPEs()
	for i := 1; i < n && err == nil; i++ {
		err = d.sendTo((me+i)%n, request)
	}
	if request != nil {
		err = cmp.Or(err, d.team.job.pool.Await(request))
	}
	if err != nil {
		return err
	}
	return d.sendTo(me, nil)
}

func (d *counterOp) sendTo(pe int, request *engine.Request) (err error) {
	h, rank := d.team.job.internal, d.team.group.Ranks()[pe]
	if d.size > 0 {
		r, block := d.data.space.Remote(rank), d.src[pe*d.step:][:d.size]
		if request != nil {
			err = h.StartPut(r, d.data.offset, block, request)
		} else {
			err = h.Put(r, d.data.offset, block)
		}
	}
	if err != nil {
		return err
	}
	check.Of(h.Pool()).Signalling(h, rank, d.counter.space.Key(), d.counter.offset)
	return h.Signal(d.counter.space.Remote(rank), d.counter.offset, engine.Atomic{Op: apply.AtomicAdd, Width: 8, Operand: 1})
}
