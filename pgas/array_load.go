package pgas

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/npy"
	"github.com/farside/farside/shmem"
)

// LoadArray is [NewArray] with the shape and the elements of a NumPy .npy file, which every PE reads a share of.
// It is collective, on any number of PEs. Ghost cells are zero until [Array.UpdateGhosts].
//
// The file may be in C or Fortran order, and in either byte order, but its elements must be of T's kind and size:
// nothing is converted. A struct's fields are found by name. If the file holds something else, the error says what.
// If it fails, it fails on every PE.
func LoadArray[T any](t *shmem.Team, path string, opts ...Option) (*Array[T], error) {
	var a *array
	var asked string
	file, header, unfit := openNPY[T](path)
	if unfit == nil {
		defer func() { _ = file.Close() }()
		a, asked, unfit = describeArray[T](t, header.Shape, opts)
	}
	err := agree.OnThen(t, fmt.Sprintf("%s, from %q", asked, path), unfit, func(h *coll.Held) error {
		if err := a.open(h); err != nil {
			return err
		}
		// Even after an error no write may be in flight to memory that is about to be freed.
		err := h.Agree(coll.Create, 0, cmp.Or(stillThere(file), a.readShare(file, header), a.flush()))
		if _, shared := errors.AsType[*coll.RankError](err); shared {
			_ = a.release()
		}
		return err
	})
	if err != nil {
		return nil, agree.Wrap(t, "LoadArray", err)
	}
	return &Array[T]{a}, nil
}

// stillThere follows every PE's opening of a file. If a save has replaced it in between, they have different ones,
// and whoever was first finds that here.
func stillThere(file *os.File) error {
	opened, err := file.Stat()
	if err != nil {
		return err
	}
	if now, err := os.Stat(file.Name()); err != nil || !os.SameFile(opened, now) {
		return fmt.Errorf("%s was replaced or removed while the PEs were opening it", file.Name())
	}
	return nil
}

func openNPY[T any](path string) (*os.File, *npy.Header, error) {
	if err := apply.PointerFree[T](); err != nil {
		return nil, nil, err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // opening a pipe would wait for its writer
		return nil, nil, agree.Invalid("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	var header *npy.Header
	info, err := file.Stat()
	if err == nil {
		header, err = npy.Read(file, info.Size(), reflect.TypeFor[T]())
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, header, nil
}

// readShare puts this PE's stretches of a file in the array. A file in Fortran order
// is one in row-major order whose dimensions are reversed.
func (a *array) readShare(file *os.File, h *npy.Header) error {
	shape, size, transposed := slices.Clone(a.shape), h.Element.Size, h.Fortran && len(a.shape) > 1
	if transposed {
		slices.Reverse(shape)
	}
	var data, spare []byte
	for s := range a.stretches(shape, max(size, a.size)) {
		data = resized(data, s.elements*size)
		if _, err := file.ReadAt(data, h.Start+int64(s.first*size)); errors.Is(err, io.EOF) {
			return fmt.Errorf("%s: the file was cut short while it was being read", file.Name())
		} else if err != nil {
			return err
		}
		if !h.Element.Native() {
			spare = resized(spare, s.elements*a.size)
			clear(spare) // for the padding
			h.Element.Convert(spare, data)
			data, spare = spare, data
		}
		if transposed {
			spare = resized(spare, len(data))
			transpose(spare, data, s.Box, a.size, a.size)
			data, spare = spare, data
			slices.Reverse(s.Lo)
			slices.Reverse(s.Hi)
		}
		if err := a.write(opPut, s.Box, data); err != nil {
			return err
		}
	}
	return nil
}

// transpose copies a box from row-major order to the opposite one, in which its first index has that stride.
func transpose(dst, src []byte, b Box, size, stride int) {
	n := b.Hi[0] - b.Lo[0]
	if len(b.Lo) == 1 {
		apply.Scatter(dst, 0, []apply.Run{runOf(0, size, stride, n)}, src)
		return
	}
	for i, each := 0, len(src)/n; i < n; i++ {
		transpose(dst[i*stride:], src[i*each:][:each], Box{b.Lo[1:], b.Hi[1:]}, size, stride*n)
	}
}
