package pgas

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/npy"
)

// Save is collective. It does a Sync, and writes the array, without ghost cells, as one NumPy .npy file at a
// path that every PE can reach. Each PE writes a share, and all of it is on disk when Save returns.
//
// It replaces an earlier file there only once the new one is whole, so a kill or a full disk leaves
// that as it was. If it fails, it fails on every PE. No write to the array may overlap it.
func (a *Array[T]) Save(path string) error {
	header, unfit := npy.Encode(reflect.TypeFor[T](), a.array.shape)
	return agree.Wrap(a.array.team, "Array.Save", a.array.save(path, header, unfit))
}

// save has four steps, and the PEs share their errors after each:
//
//  1. Each completes its writes, and finds the file that the path leads to.
//  2. PE 0 makes a draft beside that, with the header, its final length, and a name that no other save has.
//  3. Each gets one stretch of the elements, whatever their layout, writes it to the draft, and syncs that.
//  4. PE 0 renames the draft, which is the one step that a reader of the path can see.
func (a *array) save(path string, header []byte, unfit error) error {
	if err := a.err(); err != nil {
		return err
	}
	first := a.team.MyPE() == 0
	d, err := draftFor(path)
	asked := fmt.Sprintf("a save of the array %08x in %q", uint32(a.id), path)
	return agree.OnThen(a.team, asked, cmp.Or(unfit, err, a.flush()), func(h *coll.Held) (err error) {
		token, tokens := rand.Uint64(), make([]uint64, a.team.NPEs())
		if err := h.Allgather(apply.Bytes(tokens), apply.BytesOf(&token)); err != nil {
			return err
		}
		if d.name = fmt.Sprintf("%s%016x", d.prefix(), tokens[0]); first {
			defer func() { _ = os.Remove(d.dir + d.name) }() // unless it has been renamed
			err = d.create(header, int64(len(header)+volume(a.shape)*a.size))
		}
		if err := h.Agree(coll.Create, 0, d.explain(err)); err != nil {
			return err
		}
		if err := h.Agree(coll.Create, 0, d.explain(a.writeShare(d.dir+d.name, int64(len(header))))); err != nil {
			return err
		}
		if first {
			err = d.commit()
		}
		return h.Agree(coll.Create, 0, d.explain(err))
	})
}

func (a *array) writeShare(path string, start int64) error {
	// Shares meet inside pages. Unless a write is synchronous, Linux's NFS client may widen it to
	// the whole of a cached page, and so put zeros over what another host has written.
	file, err := os.OpenFile(path, os.O_WRONLY|syscall.O_DSYNC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("every PE must reach the same directory, and this one does not see what PE 0 made there: %w", err)
	} else if err != nil {
		return err
	}
	var buffer []byte
	for s := range a.stretches(a.shape, a.size) {
		buffer = resized(buffer, s.elements*a.size)
		if err = a.get(buffer, s.Box); err == nil {
			_, err = file.WriteAt(buffer, start+int64(s.first*a.size))
		}
		if err != nil {
			break
		}
	}
	if err == nil {
		err = file.Sync()
	}
	return cmp.Or(err, file.Close())
}

func resized(buffer []byte, n int) []byte {
	if n > cap(buffer) {
		return make([]byte, n)
	}
	return buffer[:n]
}

// A stretch is a box whose elements follow each other in a file.
type stretch struct {
	Box
	first, elements int
}

// maxStretch bounds, in bytes, the buffers of a save or a load.
const maxStretch = 4 << 20

// stretches ranges over this PE's share of a file that has a shape in row-major order. The box is reused.
func (a *array) stretches(shape []int, size int) iter.Seq[stretch] {
	total, pes, me := volume(shape), a.team.NPEs(), a.team.MyPE()
	return func(yield func(stretch) bool) {
		s := stretch{Box: newBox(len(shape)), first: evenCut(total, pes, me)}
		for end := evenCut(total, pes, me+1); s.first < end; s.first += s.elements {
			most := min(end-s.first, max(1, maxStretch/size))
			unravel(s.Lo, s.first, shape)
			// The box grows from the last dimension, and into the next only while it has all of this one.
			s.elements = 1
			for dim := len(shape) - 1; dim >= 0; dim-- {
				n := max(1, min(shape[dim]-s.Lo[dim], most/s.elements))
				if s.Hi[dim], s.elements = s.Lo[dim]+n, s.elements*n; n < shape[dim] {
					most = 0
				}
			}
			if !yield(s) {
				return
			}
		}
	}
}

// A draft is a file that is to replace another in its directory once it is whole.
type draft struct {
	dir          string // empty, or with its last slash. It is never cleaned, since ".." may follow a link.
	target, name string
	replaced     fs.FileInfo // nil if there is no earlier file
}

// draftFor follows links, so that a save goes where a plain write would, and leaves them in place.
func draftFor(path string) (d draft, err error) {
	if path == "" {
		return d, agree.Invalid("the file's name is empty")
	}
	if d.replaced, err = os.Stat(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return d, err // a loop of links among them
	}
	if d.replaced != nil && !d.replaced.Mode().IsRegular() {
		return d, agree.Invalid("%s is not a regular file", path)
	}
	for {
		d.dir, d.target = filepath.Split(path)
		link, notALink := os.Readlink(path)
		if notALink != nil {
			return d, nil //nolint:nilerr // that is where the links end
		}
		if path = link; !filepath.IsAbs(link) {
			path = d.dir + link
		}
	}
}

// prefix starts the name of every draft of the target. The target's own name may be too long to add to.
func (d *draft) prefix() string {
	return fmt.Sprintf(".farside-draft-%08x-", crc32.ChecksumIEEE([]byte(d.target)))
}

func (d *draft) explain(err error) error {
	if err != nil {
		return fmt.Errorf("saving %s: %w", d.dir+d.target, err)
	}
	return nil
}

// create first removes the drafts that killed saves have left, whose room it may need.
func (d *draft) create(header []byte, length int64) error {
	entries, _ := os.ReadDir(d.dir + ".") // a directory that cannot be listed may still be written
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), d.prefix()) {
			_ = os.Remove(d.dir + entry.Name())
		}
	}
	mode := fs.FileMode(0o666)
	if d.replaced != nil {
		mode = d.replaced.Mode().Perm() | 0o600 // no more public than the earlier file, but every PE has to open it
	}
	file, err := os.OpenFile(d.dir+d.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	// An NFS client takes a page beyond the end of a file for zeros, and caches it so.
	if err = file.Truncate(length); err == nil {
		_, err = file.Write(header)
	}
	return cmp.Or(err, file.Close())
}

func (d *draft) commit() error {
	if d.replaced != nil {
		_ = os.Chmod(d.dir+d.name, d.replaced.Mode().Perm()) // some file systems have no permissions
	}
	if err := os.Rename(d.dir+d.name, d.dir+d.target); err != nil {
		return err
	}
	return syncDirectory(d.dir + ".")
}
