package convey

// advance sends what has credit and consumes what has arrived, and says whether anything had.
// Only the calling goroutine runs it, and never from the handler.
func (x *exchange) advance() (worked bool) {
	x.shipQueued()
	for i := range x.inLinks {
		in := &x.inLinks[i]
		before := in.consumed
		for arrived := x.load(x.arrivedWord(in.inLink)); in.consumed != arrived && x.consume(in); {
			in.consumed++
		}
		if in.consumed != before {
			worked = true
			x.check(x.signal(in.from, x.creditedWord(in.outLink), in.consumed))
			x.shipQueued()
		}
	}
	return worked
}

func (x *exchange) shipQueued() {
	if !x.stopped.Load() {
		x.check(x.ship())
	}
}

// consume handles or forwards an inLink's next frame, unless that has to wait.
func (x *exchange) consume(in *inLink) bool {
	if x.stopped.Load() {
		return false
	}
	number, records, _, ok := cut(x.mem[x.slotOffset(in.inLink, in.consumed):][:x.frameSize])
	firstHop := in.inLink >= x.rows
	switch age := int32(uint32(x.number) - number); {
	case !ok:
		x.check(errDamaged)
	case age > 0: // left by an exchange that failed
	case age < 0: // its sender has heard that this exchange is over
		return false
	case firstHop && x.columnBackedUp():
		return false
	default:
		x.unpackGuarded(in, records, firstHop)
	}
	return true
}

// columnBackedUp is what pushes back on first hops. It cannot deadlock: a last hop always drains,
// since handlers do not wait.
func (x *exchange) columnBackedUp() bool {
	for i := range x.forwarded {
		if x.forwarded[i].outLink.backedUp() {
			return true
		}
	}
	return false
}

// unpackGuarded fails the exchange if the handler panics, since a producer that recovered
// would otherwise have the frame handled a second time.
func (x *exchange) unpackGuarded(in *inLink, records []byte, firstHop bool) {
	err := errInterrupted
	x.main.handling, x.main.busy = true, false
	defer func() {
		x.main.handling, x.main.busy = false, true
		x.check(err)
	}()
	err = x.unpack(in, records, firstHop)
}

func (x *exchange) unpack(in *inLink, records []byte, firstHop bool) error {
	unit := max(x.itemSize, 1)
	for len(records) > 0 && !x.stopped.Load() {
		pe, payload, rest, ok := cut(records)
		if !ok || int(pe) >= x.pes || len(payload) == 0 || len(payload) != unit && len(payload)%unit != 0 {
			return errDamaged
		}
		records = rest
		if !firstHop {
			if err := x.deliver(int(pe), payload); err != nil {
				return err
			}
			continue
		}
		row := int(pe / uint32(x.cols))
		if row >= len(x.forwarded) {
			return errDamaged
		}
		l := &x.forwarded[row]
		if l.write(in.from, payload, unit); len(l.full) > 0 {
			x.post(l, uint32(x.number))
		}
	}
	return nil
}

// flushIdle posts the calling goroutine's unfinished frames when it has nothing else to do, and says
// whether there were any. Those that could not leave now stay open, and go on filling.
func (x *exchange) flushIdle() (posted bool) {
	if x.stopped.Load() {
		return false
	}
	for i := range x.main.lanes {
		if l := &x.main.lanes[i]; l.frame != nil && x.hasCredit(l.outLink) {
			x.main.seal(i)
			x.post(l, uint32(x.number))
			posted = true
		}
	}
	for i := range x.forwarded {
		if l := &x.forwarded[i]; l.frame != nil && x.hasCredit(l.outLink) {
			l.seal()
			x.post(l, uint32(x.number))
			posted = true
		}
	}
	return posted
}

// drained reports whether the calling goroutine holds no message.
func (x *exchange) drained() bool {
	for _, lanes := range [][]lane{x.main.lanes, x.forwarded} {
		for i := range lanes {
			if lanes[i].frame != nil {
				return false
			}
		}
	}
	return true
}
