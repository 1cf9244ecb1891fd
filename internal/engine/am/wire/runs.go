package wire

import (
	"encoding/binary"
	"fmt"

	"github.com/farside/farside/internal/apply"
)

// RunsSize is the encoded size of a layout of n runs.
func RunsSize(n int) int { return 8 + n*runSize }

// AppendRuns encodes a layout of at most MaxRuns runs.
func AppendRuns(b []byte, runs []apply.Run) []byte {
	b = binary.LittleEndian.AppendUint64(b, uint64(len(runs)))
	for _, run := range runs {
		for _, field := range [...]int64{run.Offset, run.Len, run.Stride, run.Count} {
			b = binary.LittleEndian.AppendUint64(b, uint64(field))
		}
	}
	return b
}

// DecodeRuns reads the layout at the front of a payload into scratch, and returns the data after it.
// Every block is a positive multiple of unit, so the work is bounded by the bytes that they cover.
func DecodeRuns(scratch []apply.Run, payload []byte, unit int) (runs []apply.Run, data []byte, err error) {
	if len(payload) < RunsSize(0) {
		return nil, nil, fmt.Errorf("%w: truncated layout", ErrProtocol)
	}
	count := binary.LittleEndian.Uint64(payload)
	if count > MaxRuns || len(payload) < RunsSize(int(count)) {
		return nil, nil, fmt.Errorf("%w: layout of %d runs in %d bytes", ErrProtocol, count, len(payload))
	}
	runs = scratch[:0]
	for i := range int(count) {
		b := payload[RunsSize(i):]
		field := func(k int) int64 { return int64(binary.LittleEndian.Uint64(b[8*k:])) }
		run := apply.Run{Offset: field(0), Len: field(1), Stride: field(2), Count: field(3)}
		if run.Len <= 0 || run.Len%int64(unit) != 0 {
			return nil, nil, fmt.Errorf("%w: block of %d bytes", ErrProtocol, run.Len)
		}
		runs = append(runs, run)
	}
	return runs, payload[RunsSize(int(count)):], nil
}
