package probe

import (
	"debug/elf"
	"debug/gosym"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/farside/farside/internal/trace"
)

// ErrNotRank means that a process has no marker functions.
var ErrNotRank = errors.New("it does not contain Farside: give the process id of a rank")

// findMarkers returns the file that holds a process's markers, and their offsets in it by name.
// The file is the executable, or a shared library if the program is in C.
func findMarkers(pid int) (path string, offsets map[string]uint64, err error) {
	proc := fmt.Sprintf("/proc/%d/", pid)
	path = proc + "exe" // works even after go run has deleted the file
	if offsets, err = markerOffsets(path); err != nil || len(offsets) > 0 {
		return path, offsets, err
	}
	maps, err := os.ReadFile(proc + "maps")
	if err != nil {
		return "", nil, err
	}
	for line := range strings.SplitSeq(string(maps), "\n") {
		if fields, name, isFile := strings.Cut(line, " /"); isFile && strings.Contains(fields, " r-xp ") {
			path = proc + "root/" + name
			if offsets, _ = markerOffsets(path); len(offsets) > 0 {
				return path, offsets, nil
			}
		}
	}
	return "", nil, ErrNotRank
}

func markerOffsets(path string) (map[string]uint64, error) {
	f, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	addressOf, err := functionTable(f)
	if err != nil {
		return nil, fmt.Errorf("read the functions of %s: %w", path, err)
	}
	offsets := map[string]uint64{}
	for _, m := range markers {
		address := addressOf(reflect.TypeFor[trace.WaitClass]().PkgPath() + "." + m.function)
		for _, p := range f.Progs {
			if address != 0 && p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 && address-p.Vaddr < p.Filesz {
				offsets[m.function] = address - p.Vaddr + p.Off
			}
		}
	}
	return offsets, nil
}

// functionTable returns a function that gives the address for a name, or 0.
func functionTable(f *elf.File) (func(name string) uint64, error) {
	symbols, err := f.Symbols()
	if errors.Is(err, elf.ErrNoSymbols) {
		return runtimeFunctionTable(f)
	}
	return func(name string) uint64 {
		if i := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == name }); i >= 0 {
			return symbols[i].Value
		}
		return 0
	}, err
}

// Where the runtime's moduledata, which is the section .go.module, keeps its addresses.
const (
	modulePCLNTab = 0
	moduleMinPC   = 160
	moduleMaxPC   = 168
	moduleText    = 176
)

var errStripped = errors.New("it is stripped, and this command does not know the tables of its Go version: build it without -ldflags=-s")

// runtimeFunctionTable reads the table behind Go's tracebacks, which survives stripping. That matters
// because go run and go test strip. A uprobe at a wrong address would crash the process, so the
// table is used only if it agrees with the moduledata about where it is and what it covers.
func runtimeFunctionTable(f *elf.File) (func(name string) uint64, error) {
	lines, module := f.Section(".gopclntab"), f.Section(".go.module")
	if lines == nil {
		return func(string) uint64 { return 0 }, nil // not Go
	}
	if module == nil {
		return nil, errStripped
	}
	data, errLines := lines.Data()
	words, errModule := relocated(f, module)
	if err := errors.Join(errLines, errModule); err != nil {
		return nil, err
	}
	if len(words) < moduleText+8 {
		return nil, errStripped
	}
	word := func(offset int) uint64 { return binary.LittleEndian.Uint64(words[offset:]) }
	table, err := gosym.NewTable(nil, gosym.NewLineTable(data, word(moduleText)))
	if err != nil || len(table.Funcs) == 0 || word(modulePCLNTab) != lines.Addr ||
		word(moduleMinPC) != table.Funcs[0].Entry || word(moduleMaxPC) != table.Funcs[len(table.Funcs)-1].End {
		return nil, errStripped
	}
	return func(name string) uint64 {
		if function := table.LookupFunc(name); function != nil {
			return function.Entry
		}
		return 0
	}, nil
}

// relocated returns a section's bytes with the addresses that position-independent code leaves to the loader.
func relocated(f *elf.File, section *elf.Section) ([]byte, error) {
	const relaSize = 24 // Elf64_Rela: offset, info, addend
	data, err := section.Data()
	if err != nil || len(data) < 8 {
		return data, err
	}
	for _, s := range f.Sections {
		if s.Type != elf.SHT_RELA {
			continue
		}
		entries, err := s.Data()
		if err != nil {
			return nil, err
		}
		for ; len(entries) >= relaSize; entries = entries[relaSize:] {
			if at := binary.LittleEndian.Uint64(entries) - section.Addr; at <= uint64(len(data)-8) {
				copy(data[at:], entries[16:relaSize])
			}
		}
	}
	return data, nil
}
