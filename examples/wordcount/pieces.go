package main

import (
	"io/fs"
	"math"
	"os"
	"path/filepath"
)

// A piece stands for the words of a file that start at an offset from start up to end.
type piece struct {
	path       string
	start, end int64
}

const pieceSize = 1 << 20

// cut returns the pieces of the regular files. It passes anything else that is named to readNow.
func cut(names []string, readNow func(piece) error) (pieces []piece, err error) {
	err = walk(names, func(path string, info fs.FileInfo) error {
		if !info.Mode().IsRegular() {
			return readNow(piece{path, 0, math.MaxInt64})
		}
		for start, end := int64(0), int64(0); end != math.MaxInt64; start = end {
			if end = start + pieceSize; end >= info.Size() {
				end = math.MaxInt64 // files in /proc are longer than they say
			}
			pieces = append(pieces, piece{path, start, end})
		}
		return nil
	})
	return pieces, err
}

// walk visits each named file, and the regular files under each named directory.
// Like grep -r, it follows only the symbolic links that are named.
func walk(names []string, visit func(path string, info fs.FileInfo) error) error {
	for _, name := range names {
		info, err := os.Stat(name)
		if err != nil {
			return err
		}
		if !info.IsDir() {
			if err := visit(name, info); err != nil {
				return err
			}
			continue
		}
		if name, err = filepath.EvalSymlinks(name); err != nil {
			return err
		}
		err = filepath.Walk(name, func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().IsRegular() {
				return visit(path, info)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
