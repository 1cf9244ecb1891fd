package job

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net"
	"slices"
)

// A tree joins the ranks of a large job while they start. It is binomial, so a subtree is a run of ranks,
// and no rank has more than log₂ N neighbours.
type tree struct {
	ctx      context.Context // ends every read and write
	rank     int
	parent   *edge // nil at rank 0
	children []*edge
}

// An edge is the connection to a neighbour, or else why there is none.
type edge struct {
	rank, span int // span is the size of the neighbour's subtree
	conn       net.Conn
	err        error // as every rank is to return it
}

func parentOf(rank int) int { return rank & (rank - 1) }

func newTree(rank, size int) *tree {
	t, reach := &tree{rank: rank}, size
	if rank != 0 {
		t.parent, reach = &edge{rank: parentOf(rank)}, min(1<<bits.TrailingZeros(uint(rank)), size-rank)
	}
	for step := 1; step < reach; step *= 2 {
		t.children = append(t.children, &edge{rank: rank + step, span: min(step, reach-step)})
	}
	return t
}

func (t *tree) edges() []*edge {
	if t.parent == nil {
		return t.children
	}
	return append([]*edge{t.parent}, t.children...)
}

// round is collective. Every rank's block goes up to rank 0, where decide makes an answer for each, and those come down.
// A failure goes the same way, and so fails all with the reason of the lowest rank. One of an edge goes both ways from there.
func (t *tree) round(mine []byte, failure error, decide func(blocks [][]byte) ([][]byte, error)) (answer []byte, err error) {
	if failure != nil {
		failure = fmt.Errorf("rank %d: %w", t.rank, failure)
	}
	blocks, err := [][]byte{mine}, failure
	for _, child := range t.children {
		theirs, childErr := t.receive(child, child.span)
		blocks, err = append(blocks, theirs...), cmp.Or(err, childErr)
	}
	if t.parent != nil {
		t.send(t.parent, blocks, err)
		var decided error
		blocks, decided = t.receive(t.parent, len(blocks))
		err = cmp.Or(decided, err)
	} else if err == nil {
		blocks, err = decide(blocks)
	}
	for _, child := range t.children {
		if err != nil {
			t.send(child, nil, err)
		} else {
			t.send(child, blocks[child.rank-t.rank:][:child.span], nil)
		}
	}
	if err != nil {
		return nil, cmp.Or(failure, err)
	}
	return bytes.Clone(blocks[0]), nil
}

// agree is a round with nothing but failures in it, and so a barrier.
func (t *tree) agree(failure error) error {
	_, err := t.round(nil, failure, func(empty [][]byte) ([][]byte, error) { return empty, nil })
	return err
}

// send leaves an error to the edge's next receive. The neighbour sees it for itself.
func (t *tree) send(e *edge, blocks [][]byte, failure error) {
	if e.err == nil {
		_, _ = e.conn.Write(encodeFrame(blocks, failure))
	}
}

func (t *tree) receive(e *edge, count int) ([][]byte, error) {
	if e.err != nil {
		return nil, e.err
	}
	blocks, err := readFrame(e.conn, count)
	if _, told := errors.AsType[toldFailure](err); err != nil && !told {
		e.err = t.broken(e.rank, err)
		return nil, e.err
	}
	return blocks, err
}

// broken describes the failure of a connection to a rank.
func (t *tree) broken(rank int, err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it hung up")
	}
	return fmt.Errorf("rank %d could not exchange addresses with rank %d: %w", t.rank, rank, cmp.Or(context.Cause(t.ctx), err))
}

// A frame is a header, and then the text of a failure, or else blocks that each follow their length.
type frameHeader struct {
	Failed bool
	Length uint64
}

// A toldFailure is one that came in a frame.
type toldFailure string

func (f toldFailure) Error() string { return string(f) }

func encodeFrame(blocks [][]byte, failure error) []byte {
	if failure != nil {
		text := failure.Error()
		return append(Encode(frameHeader{true, uint64(len(text))}), text...)
	}
	length := 4 * len(blocks)
	for _, block := range blocks {
		length += len(block)
	}
	frame := slices.Grow(Encode(frameHeader{Length: uint64(length)}), length)
	for _, block := range blocks {
		frame = append(binary.LittleEndian.AppendUint32(frame, uint32(len(block))), block...)
	}
	return frame
}

var errFrame = errors.New("it sent a malformed message")

// readFrame returns exactly count blocks, or an error.
func readFrame(from io.Reader, count int) ([][]byte, error) {
	var header frameHeader
	if err := binary.Read(from, binary.LittleEndian, &header); err != nil {
		return nil, err
	}
	// Memory is taken as the bytes come, and not on the header's word.
	body, err := io.ReadAll(io.LimitReader(from, int64(header.Length)))
	switch {
	case err != nil:
		return nil, err
	case uint64(len(body)) != header.Length:
		return nil, io.ErrUnexpectedEOF
	case header.Failed:
		return nil, toldFailure(body)
	}
	blocks := make([][]byte, count)
	for i := range blocks {
		if len(body) < 4 || int(binary.LittleEndian.Uint32(body)) > len(body)-4 {
			return nil, errFrame
		}
		end := 4 + int(binary.LittleEndian.Uint32(body))
		blocks[i], body = body[4:end], body[end:]
	}
	if len(body) > 0 {
		return nil, errFrame
	}
	return blocks, nil
}
