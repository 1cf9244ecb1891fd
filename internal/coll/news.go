package coll

import (
	"encoding/binary"
	"errors"

	"github.com/farside/farside/internal/apply"
)

// News is a verdict, the length of a forest, and that forest.
const (
	verdictSize = 56
	newsHeader  = verdictSize + 8
)

var errBadNews = errors.New("a collective's message is malformed")

func (g *Group) headerOfNews(v *verdict) (header [newsHeader]byte) {
	if !v.clean() {
		g.forests[0].bytes = g.forests[0].bytes[:0]
	}
	copy(header[:], apply.BytesOf(v))
	binary.LittleEndian.PutUint64(header[verdictSize:], uint64(len(g.forests[0].bytes)))
	return header
}

// readNewsHeader checks that the news can be about so many members.
func readNewsHeader(news []byte, members int) (v verdict, length int, err error) {
	if len(news) < newsHeader {
		return v, 0, errBadNews
	}
	copy(apply.BytesOf(&v), news[:verdictSize])
	claimed := binary.LittleEndian.Uint64(news[verdictSize:])
	if claimed > uint64(members*(nodeHeader+shortData)) || v.failed != nobody && uint64(v.failed) >= uint64(members) {
		return v, 0, errBadNews
	}
	return v, int(claimed), nil
}

func (g *Group) sendNews(leader int, v *verdict) error {
	header := g.headerOfNews(v)
	return g.sendPieces(g.leaders[leader], header[:], g.forests[0].bytes)
}

// hearNews takes in a leader's news: beside what this one knows, or instead of it.
func (g *Group) hearNews(leader int, v *verdict, beside bool) error {
	message, err := g.receive(g.leaders[leader])
	if err != nil {
		return err
	}
	theirs, length, err := readNewsHeader(message, len(g.ranks))
	if err != nil {
		return err
	}
	mine, heard, union := &g.forests[0], &g.forests[1], &g.forests[2]
	heard.reset(mine.size, mine.apply)
	for heard.bytes = append(heard.bytes, message[newsHeader:]...); len(heard.bytes) < length; heard.bytes = append(heard.bytes, message...) {
		if message, err = g.receive(g.leaders[leader]); err != nil {
			return err
		}
	}
	if !beside {
		*v, *mine, *heard = theirs, *heard, *mine
	} else if v.merge(theirs); v.clean() && length > 0 {
		union.merge(mine, heard)
		*mine, *union = *union, *mine
	}
	return nil
}

// tellMates passes the leader's news on to the rest of its board.
func (g *Group) tellMates(v *verdict) error {
	f, news := &g.forests[0], g.forests[1].bytes[:0]
	total := newsHeader
	if g.seat == 0 {
		header := g.headerOfNews(v)
		news = append(append(news, header[:]...), f.bytes...)
	}
	for done, piece := 0, slotData; done < total; done, piece = done+piece, g.board.capacity() {
		if g.seat == 0 {
			copy(g.draft(piece), news[done:])
		}
		if err := g.stepAgain(); err != nil {
			return err
		}
		posted := g.posted(0, piece)
		if done == 0 {
			theirs, length, err := readNewsHeader(posted, len(g.ranks))
			if err != nil {
				return err
			}
			*v, total = theirs, total+length
		}
		if g.seat != 0 {
			news = append(news, posted[:min(piece, total-done)]...)
		}
	}
	f.bytes, g.forests[1].bytes = append(f.bytes[:0], news[newsHeader:]...), news
	return nil
}
