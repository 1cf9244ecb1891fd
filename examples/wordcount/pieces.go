package main

import (
	"context"
	"encoding/binary"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
)

// A piece stands for the words of a file that start at an offset from start up to end.
type piece struct {
	path       string
	start, end int64
}

const (
	pieceSize = 1 << 20
	openCost  = 2 << 10 // opening a file takes about as long as counting this many bytes
)

// dealPieces has PE 0 cut the files up and give each piece to the PE that has least to do.
func dealPieces(world *shmem.Team, c *convey.Conveyor[[]byte], names []string) (mine []piece, err error) {
	err = c.Exchange(context.Background(), func(s *sender) error {
		if world.MyPE() != 0 {
			return nil
		}
		loads := make([]int64, world.NPEs())
		return walk(names, func(path string, info fs.FileInfo) {
			if !info.Mode().IsRegular() { // a pipe, perhaps, which only this process has
				mine = append(mine, piece{path, 0, math.MaxInt64})
				return
			}
			for start, end := int64(0), int64(0); end != math.MaxInt64; start = end {
				if end = start + pieceSize; end >= info.Size() {
					end = math.MaxInt64 // files in /proc are longer than they say
				}
				pe := slices.Index(loads, slices.Min(loads))
				loads[pe] += openCost + min(end, info.Size()) - start
				s.Send(pe, piece{path, start, end}.encode())
			}
		})
	}, func(_ *sender, _ int, batch [][]byte) error {
		for _, message := range batch {
			mine = append(mine, decodePiece(message))
		}
		return nil
	})
	return mine, err
}

// walk visits each named file, and the regular files under each named directory.
// Like grep -r, it follows only the symbolic links that are named.
func walk(names []string, visit func(path string, info fs.FileInfo)) error {
	for _, name := range names {
		info, err := os.Stat(name)
		if err != nil {
			return err
		}
		if !info.IsDir() {
			visit(name, info)
			continue
		}
		if name, err = filepath.EvalSymlinks(name); err != nil {
			return err
		}
		err = filepath.Walk(name, func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().IsRegular() {
				visit(path, info)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p piece) encode() []byte {
	message := binary.LittleEndian.AppendUint64(nil, uint64(p.start))
	return append(binary.LittleEndian.AppendUint64(message, uint64(p.end)), p.path...)
}

func decodePiece(message []byte) piece {
	start, end := binary.LittleEndian.Uint64(message), binary.LittleEndian.Uint64(message[8:])
	return piece{string(message[16:]), int64(start), int64(end)}
}
