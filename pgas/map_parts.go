package pgas

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"os"
)

// writePart writes this PE's entries in blocks. Each starts with its checksum, which continues the last one's and
// covers the rest of the block: the number of its entries, the length of their encoding, and that encoding.
func (m *Map[K, V]) writePart(ctx context.Context, path string) (info partInfo, err error) {
	err = writeDurably(path, func(w io.Writer) (err error) {
		var b batch[K, V]
		block, size := make([]byte, blockHeader), 0
		writeBlock := func() error {
			if block, err = m.appendEntries(block[:blockHeader], &b); err != nil {
				return err
			}
			binary.LittleEndian.PutUint32(block[4:], uint32(len(b.keys)))
			binary.LittleEndian.PutUint64(block[8:], uint64(len(block)-blockHeader))
			info = partInfo{info.Bytes + int64(len(block)), crc32.Update(info.Checksum, castagnoli, block[4:])}
			binary.LittleEndian.PutUint32(block, info.Checksum)
			m.empty(&b)
			_, err = w.Write(block)
			size = 0
			return cmp.Or(err, context.Cause(ctx))
		}
		for k, v := range m.Local() {
			b.add(opSet, k, v)
			if size += m.keys.Size(&k) + m.values.Size(&v); len(b.keys) == maxBatch || size >= batchBytes {
				if err := writeBlock(); err != nil {
					return err
				}
			}
		}
		return writeBlock()
	})
	return info, err
}

// readPart sets the entries of a part, on whichever PEs own them now.
func (m *Map[K, V]) readPart(ctx context.Context, path string, want partInfo) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	stat, err := file.Stat()
	if err != nil {
		return err
	}
	if stat.Size() != want.Bytes {
		return fmt.Errorf("%s: %w: it has %d bytes, and was saved with %d", path, errDamaged, stat.Size(), want.Bytes)
	}
	r := blockReader{in: bufio.NewReaderSize(file, int(min(want.Bytes, 1<<20))), left: want.Bytes}
	var b batch[K, V]
	for r.left > 0 && err == nil {
		at := want.Bytes - r.left
		if err = m.readBlock(&r, &b); err != nil {
			return fmt.Errorf("%s: the block at byte %d: %w", path, at, err)
		}
		for i := range b.keys {
			m.put(opSet, b.keys[i], b.values[i], m.keys.Size(&b.keys[i])+m.values.Size(&b.values[i]))
		}
		err = context.Cause(ctx)
	}
	if err == nil && r.checksum != want.Checksum {
		return fmt.Errorf("%s: %w: it is not the part that was saved there", path, errDamaged)
	}
	return err
}

type blockReader struct {
	in       io.Reader
	left     int64 // bytes of the file
	checksum uint32
	buffer   []byte
}

// readBlock allocates no more than the file has left, and decodes nothing before its checksum has matched.
func (m *Map[K, V]) readBlock(r *blockReader, b *batch[K, V]) error {
	var header [blockHeader]byte
	if r.left -= blockHeader; r.left < 0 {
		return fmt.Errorf("%w: it is cut short", errDamaged)
	}
	if _, err := io.ReadFull(r.in, header[:]); err != nil {
		return err
	}
	entries, length := binary.LittleEndian.Uint32(header[4:]), binary.LittleEndian.Uint64(header[8:])
	if entries > maxBatch || length > uint64(r.left) {
		return fmt.Errorf("%w: it claims %d entries in %d bytes", errDamaged, entries, length)
	}
	if r.left -= int64(length); uint64(cap(r.buffer)) < length {
		r.buffer = make([]byte, length)
	}
	encoded := r.buffer[:length]
	if _, err := io.ReadFull(r.in, encoded); err != nil {
		return err
	}
	r.checksum = crc32.Update(crc32.Update(r.checksum, castagnoli, header[4:]), castagnoli, encoded)
	if r.checksum != binary.LittleEndian.Uint32(header[:]) {
		return fmt.Errorf("%w: its checksum does not match", errDamaged)
	}
	b.resize(int(entries))
	encoded, err := m.keys.DecodeSlice(b.keys, encoded)
	if err == nil {
		encoded, err = m.values.DecodeSlice(b.values, encoded)
	}
	if err == nil && len(encoded) > 0 {
		return errDamaged
	}
	return err
}
