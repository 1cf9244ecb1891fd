package pgas

import (
	"bufio"
	"cmp"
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
