package coll

import (
	"encoding/binary"
	"errors"

	"github.com/farside/farside/internal/apply"
)

// A summary is what leaders send each other: a check, the length of a forest, and that forest.
const (
	checkSize         = 56
	summaryHeaderSize = checkSize + 8
)

var errMalformed = errors.New("a collective's message is malformed")

func (g *Group) summaryHeader(v *check) (header [summaryHeaderSize]byte) {
	if !v.passed() {
		g.forests[0].bytes = g.forests[0].bytes[:0]
	}
	copy(header[:], apply.BytesOf(v))
	binary.LittleEndian.PutUint64(header[checkSize:], uint64(len(g.forests[0].bytes)))
	return header
}

// readSummaryHeader checks that the summary can be about so many members.
func readSummaryHeader(summary []byte, members int) (v check, length int, err error) {
	if len(summary) < summaryHeaderSize {
		return v, 0, errMalformed
	}
	copy(apply.BytesOf(&v), summary[:checkSize])
	stated := binary.LittleEndian.Uint64(summary[checkSize:])
	if stated > uint64(members*(nodeHeader+shortData)) || !v.within(members) {
		return v, 0, errMalformed
	}
	return v, int(stated), nil
}

func (g *Group) sendSummary(leader int, v *check) error {
	header := g.summaryHeader(v)
	return g.sendPieces(g.leaders[leader], header[:], g.forests[0].bytes)
}

// receiveSummary takes in a leader's summary: merged with what this one knows, or in its place.
func (g *Group) receiveSummary(leader int, v *check, merge bool) error {
	message, err := g.receive(g.leaders[leader])
	if err != nil {
		return err
	}
	theirs, length, err := readSummaryHeader(message, len(g.ranks))
	if err != nil {
		return err
	}
	mine, received, union := &g.forests[0], &g.forests[1], &g.forests[2]
	received.reset(mine.size, mine.apply)
	for received.bytes = append(received.bytes, message[summaryHeaderSize:]...); len(received.bytes) < length; received.bytes = append(received.bytes, message...) {
		if message, err = g.receive(g.leaders[leader]); err != nil {
			return err
		}
	}
	if !merge {
		*v, *mine, *received = theirs, *received, *mine
	} else if v.merge(theirs); v.passed() && length > 0 {
		union.merge(mine, received)
		*mine, *union = *union, *mine
	}
	return nil
}

// broadcastSummary passes the leader's summary on to the rest of its area.
func (g *Group) broadcastSummary(v *check) error {
	f, summary := &g.forests[0], g.forests[1].bytes[:0]
	total := summaryHeaderSize
	if g.localRank == 0 {
		header := g.summaryHeader(v)
		summary = append(append(summary, header[:]...), f.bytes...)
	}
	for done, piece := 0, slotData; done < total; done, piece = done+piece, g.area.capacity() {
		if g.localRank == 0 {
			copy(g.postBuffer(piece), summary[done:])
		}
		if err := g.stepAgain(); err != nil {
			return err
		}
		posted := g.posted(0, piece)
		if done == 0 {
			theirs, length, err := readSummaryHeader(posted, len(g.ranks))
			if err != nil {
				return err
			}
			*v, total = theirs, total+length
		}
		if g.localRank != 0 {
			summary = append(summary, posted[:min(piece, total-done)]...)
		}
	}
	f.bytes, g.forests[1].bytes = append(f.bytes[:0], summary[summaryHeaderSize:]...), summary
	return nil
}
