package convey

// Waves detect the end of an exchange. In each, reports flow up the tree and a result flows down.
//
// A PE reports only while it is passive: no producer runs, nothing is buffered, and every frame
// that it sent has been credited, which happens after the frame is handled. Its report is busy if
// it has sent a frame since its last one. A wave with no busy report ends the exchange: at the
// moment that wave began no frame was in flight, and only a frame can wake a passive PE.
type wave struct {
	number   uint32
	reported bool
	sent     uint64 // frames, as of the last report
	over     bool
}

const busyBit = 1

// stamp is a report or result of the current wave, without its busyBit.
func (x *exchange) stamp() uint64 { return x.number<<32 | uint64(x.wave.number<<1) }

// report sends this PE's report if it and its subtree are ready, and says whether it did.
func (x *exchange) report() bool {
	if x.wave.reported || x.producers.Load() != 0 || !x.drained() || !x.allCredited() {
		return false
	}
	word, sent := x.stamp(), x.posted()
	if sent != x.wave.sent {
		word |= busyBit
	}
	for _, child := range x.children {
		theirs := x.load(x.reportWord(child))
		if theirs&^busyBit != x.stamp() {
			return false
		}
		word |= theirs
	}
	// Last, because a PE that has stopped may look passive only for having dropped messages.
	if x.checkCaller(); x.stopped.Load() {
		return false
	}
	x.wave.reported, x.wave.sent = true, sent
	if x.me != 0 {
		x.check(x.signal(parentOf(x.me), x.reportWord(x.me), word))
	} else if word&busyBit != 0 || x.errors.succeed() {
		x.announce(word)
	}
	return true
}

// receiveResult passes on the result of the current wave, and says whether there was one.
func (x *exchange) receiveResult() bool {
	word := x.load(x.resultWord())
	if !x.wave.reported || word&^busyBit != x.stamp() {
		return false
	}
	x.announce(word)
	return true
}

func (x *exchange) announce(result uint64) {
	for _, child := range x.children {
		x.check(x.signal(child, x.resultWord(), result))
	}
	x.wave.number++
	x.wave.reported, x.wave.over = false, result&busyBit == 0
}
