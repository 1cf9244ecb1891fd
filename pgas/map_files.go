package pgas

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/shmem"
)

// A saved map is a manifest, and a directory beside it with one part for each PE that saved it. Every save writes
// its parts in a new directory, and then renames a new manifest over the old one. docs/maps.md has the format.
const (
	mapFormat    = 1
	manifestName = "farside-map.json"
	partsPrefix  = "farside-parts-"
	blockHeader  = 16
)

var (
	partsName  = regexp.MustCompile("^" + partsPrefix + "[A-Z2-7]{26,}$")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("the file is damaged")
)

type manifest struct {
	Version   int        `json:"version"`
	Key       string     `json:"key"`
	Value     string     `json:"value"`
	Directory string     `json:"directory"`
	Parts     []partInfo `json:"parts"`
	Checksum  uint32     `json:"checksum"`
}

type partInfo struct {
	Bytes    int64  `json:"bytes"`
	Checksum uint32 `json:"checksum"` // that of its last block, which covers those before
}

func (s *manifest) partPath(dir string, part int) string {
	return filepath.Join(dir, s.Directory, strconv.Itoa(part))
}

func (s *manifest) checksum() uint32 {
	text := fmt.Appendf(nil, "%d\n%s\n%s\n%s\n", s.Version, s.Key, s.Value, s.Directory)
	for _, part := range s.Parts {
		text = fmt.Appendf(text, "%d %d\n", part.Bytes, part.Checksum)
	}
	return crc32.Checksum(text, castagnoli)
}

func parseManifest(text []byte, key, value string) (*manifest, error) {
	s := new(manifest)
	switch err := json.Unmarshal(text, s); {
	case s.Version > mapFormat: // first, since a later format may differ in anything else
		return nil, fmt.Errorf("it has format %d, and this version of Farside reads only format %d", s.Version, mapFormat)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	case s.Version != mapFormat || s.Checksum != s.checksum() || !partsName.MatchString(s.Directory):
		return nil, fmt.Errorf("%w: its checksum does not match", errDamaged)
	case s.Key != key || s.Value != value:
		text := fmt.Sprintf("it holds a map from %s to %s, not from %s to %s", s.Key, s.Value, key, value)
		return nil, agree.Worded(text, shmem.ErrMismatch)
	}
	return s, nil
}

// commit makes the parts that are on disk the directory's save, and removes those of earlier and unfinished ones.
func (s *manifest) commit(dir string) error {
	s.Checksum = s.checksum()
	parts := filepath.Join(dir, s.Directory)
	draft := filepath.Join(parts, manifestName)
	err := writeDurably(draft, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "\t")
		return encoder.Encode(s)
	})
	if err = cmp.Or(err, syncDirectory(parts), syncDirectory(dir)); err == nil {
		err = os.Rename(draft, filepath.Join(dir, manifestName))
	}
	if err != nil {
		_ = os.RemoveAll(parts) // or else the next save does
		return err
	}
	if err := syncDirectory(dir); err != nil {
		return err // and either manifest may be the one that survives a crash
	}
	entries, _ := os.ReadDir(dir) // what is left now only takes up room
	for _, entry := range entries {
		if partsName.MatchString(entry.Name()) && entry.Name() != s.Directory {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
	return nil
}

func writeDurably(path string, write func(w io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(file, 1<<20)
	if err = write(buffered); err == nil {
		err = cmp.Or(buffered.Flush(), file.Sync())
	}
	return cmp.Or(err, file.Close())
}

func syncDirectory(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}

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
