package pgas

import (
	"context"
	"encoding/binary"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/farside/farside/internal/codec"
)

// Between PEs, tasks move by lifelines (Saraswat and others, 2011). A PE with an idle worker tries to steal from
// a few others at random. If they have nothing, it leaves word with its neighbours in a hypercube and asks no more.
// A neighbour sends tasks as soon as it can spare some, and if it has none, leaves word with its own neighbours.
// So an idle PE costs the busy ones nothing, tasks reach every PE in a logarithmic number of steps,
// and no PE hears more than the others.

// A message of a run starts with one of these.
const (
	messageSteal    byte = iota // answered as by messageTasks, or with nothing
	messageLifeline             // send me tasks when you can
	messageTasks                // then their number in 32 bits, and each
	messageStop                 // drop all tasks, and pass this on
)

const (
	randomSteals = 2
	// One message takes at most so many tasks, and stops after so many bytes.
	maxLoot, maxLootBytes = 4096, 256 << 10
	// offerAfter is how long a PE keeps its only waiting task from a lifeline. Its worker is probably about
	// to run it, and a chain of tasks would otherwise change PEs at every step.
	offerAfter = time.Millisecond
)

// neighbours are the PEs at distances 1, 2, 4 and so on, which link a team of any size as a hypercube's edges would.
func (r *taskRun[T]) neighbours() iter.Seq[int] {
	return func(yield func(int) bool) {
		for step := 1; step < r.team.NPEs(); step *= 2 {
			if !yield((r.team.MyPE() + step) % r.team.NPEs()) {
				return
			}
		}
	}
}

func (r *taskRun[T]) serve(_ context.Context, from int, message []byte, answer *[]byte) error {
	switch {
	case len(message) == 0:
		r.fail(codec.ErrDamaged)
	case message[0] == messageSteal && answer != nil:
		*answer = r.appendLoot(*answer)
	case message[0] == messageLifeline:
		r.addThief(from)
		r.feedThieves()
	case message[0] == messageTasks:
		r.receiveLoot(&r.deques[0], message)
	case message[0] == messageStop:
		r.stop()
	default:
		r.fail(codec.ErrDamaged)
	}
	return nil
}

func (r *taskRun[T]) tell(pe int, message ...byte) {
	if err := r.calls.Post(context.Background(), pe, message); err != nil {
		r.fail(err)
	}
}

func (r *taskRun[T]) stop() {
	if !r.stopped.Swap(true) {
		for pe := range r.neighbours() {
			r.tell(pe, messageStop)
		}
	}
}

// stealElsewhere reports whether it got tasks. One worker does it for the PE.
func (r *taskRun[T]) stealElsewhere(own *deque[T]) bool {
	others := r.team.NPEs() - 1
	if r.asked.Swap(true) || r.stopped.Load() {
		return false
	}
	for range min(randomSteals, others) {
		victim := (r.team.MyPE() + 1 + rand.IntN(others)) % r.team.NPEs()
		call, err := r.calls.Call(context.Background(), victim, []byte{messageSteal})
		if err != nil {
			r.fail(err)
			return false
		}
		stolen := len(call.Result()) > 0
		if stolen {
			r.receiveLoot(own, call.Result())
		}
		if call.Release(); stolen {
			return true
		}
	}
	r.leaveLifelines()
	return false
}

func (r *taskRun[T]) leaveLifelines() {
	for pe := range r.neighbours() {
		r.tell(pe, messageLifeline)
	}
}

// appendLoot takes tasks for another PE. It appends nothing if there are none.
func (r *taskRun[T]) appendLoot(message []byte) []byte {
	victim, _ := r.fullest()
	count, size := 0, 0
	tasks := victim.takeHalf(func(task *T) bool {
		room := count < maxLoot && size < maxLootBytes
		count, size = count+1, size+r.codec.Size(task)
		return room
	})
	if len(tasks) == 0 || r.stopped.Load() {
		return message
	}
	loot, err := r.codec.AppendSlice(binary.LittleEndian.AppendUint32(append(message, messageTasks), uint32(len(tasks))), tasks)
	if err != nil {
		r.fail(err)
		return message
	}
	return loot
}

func (r *taskRun[T]) receiveLoot(to *deque[T], message []byte) {
	const header = 5
	if len(message) < header || binary.LittleEndian.Uint32(message[1:]) > maxLoot {
		r.fail(codec.ErrDamaged)
		return
	}
	tasks := make([]T, binary.LittleEndian.Uint32(message[1:]))
	if _, err := r.codec.DecodeSlice(tasks, message[header:]); err != nil {
		r.fail(err)
		return
	}
	to.push(tasks...)
	r.asked.Store(false)
	r.spread()
}

func (r *taskRun[T]) addThief(pe int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.thieves, pe) {
		r.thieves = append(r.thieves, pe)
		r.hungry.Inc()
	}
}

// feedThieves serves the lifelines from the tasks that wait here, all but the last of which can be spared at once.
func (r *taskRun[T]) feedThieves() {
	for r.hungry.Load() != 0 && !r.stopped.Load() {
		switch _, total := r.fullest(); {
		case total > 1:
			r.feedOne()
			continue
		case total == 0 && !r.asked.Swap(true):
			r.leaveLifelines()
		case total == 1 && !r.offering.Swap(true):
			r.calls.Hold() // for the task that the timer may have taken and not yet sent
			time.AfterFunc(offerAfter, func() {
				defer r.calls.Release()
				r.offering.Store(false)
				r.feedOne()
				r.feedThieves()
			})
		}
		return
	}
}

func (r *taskRun[T]) feedOne() {
	r.mu.Lock()
	if len(r.thieves) == 0 {
		r.mu.Unlock()
		return
	}
	thief := r.thieves[0]
	r.thieves = slices.Delete(r.thieves, 0, 1)
	r.hungry.Dec()
	r.mu.Unlock()
	if loot := r.appendLoot(nil); len(loot) > 0 {
		r.tell(thief, loot...)
	} else {
		r.addThief(thief)
	}
}
