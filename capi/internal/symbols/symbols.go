// Package symbols names the lines and variables of an executable or a shared library, from its ELF and DWARF tables.
package symbols

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// An Object is one file's tables. Addresses are the file's own, before the loader has added its bias.
type Object struct {
	name    string
	symbols []elf.Symbol // functions and variables, by address
	debug   *dwarf.Data  // nil without -g
}

// Read never fails: of a file that it cannot read, it knows only the name.
func Read(file, name string) *Object {
	o := &Object{name: name}
	f, err := elf.Open(file)
	if err != nil {
		return o
	}
	defer func() { _ = f.Close() }()
	if o.symbols, err = f.Symbols(); err != nil {
		o.symbols, _ = f.DynamicSymbols()
	}
	o.symbols = slices.DeleteFunc(o.symbols, func(s elf.Symbol) bool {
		kind := elf.ST_TYPE(s.Info)
		return s.Size == 0 || s.Section == elf.SHN_UNDEF || kind != elf.STT_FUNC && kind != elf.STT_OBJECT
	})
	slices.SortStableFunc(o.symbols, func(a, b elf.Symbol) int { return cmp.Compare(a.Value, b.Value) })
	o.debug, _ = f.DWARF()
	return o
}

// Symbol returns the function or variable that holds an address, and its start. The name is "" if there is none.
func (o *Object) Symbol(addr uint64) (name string, start uint64) {
	after, _ := slices.BinarySearchFunc(o.symbols, addr, func(s elf.Symbol, addr uint64) int {
		return cmp.Or(cmp.Compare(s.Value, addr), -1)
	})
	if after == 0 || addr-o.symbols[after-1].Value >= o.symbols[after-1].Size {
		return "", 0
	}
	s := o.symbols[after-1]
	return sourceName(s.Name), s.Value
}

// GCC numbers a function's static variables, and its own copies of a function. C++ marks what is static to a file.
var (
	numbered   = regexp.MustCompile(`(\.(constprop|isra|part|lto_priv|cold|\d+))+$`)
	fileStatic = regexp.MustCompile(`^_ZL\d+`)
)

func sourceName(symbol string) string {
	return fileStatic.ReplaceAllString(numbered.ReplaceAllString(symbol, ""), "")
}

// Line says where an instruction is: "ring.c:12", or without a line table "main+0x1c in ring".
func (o *Object) Line(pc uint64) string {
	if file, line := o.line(pc); file != "" {
		return fmt.Sprintf("%s:%d", path.Base(file), line)
	}
	if name, start := o.Symbol(pc); name != "" {
		return fmt.Sprintf("%s+%#x in %s", name, pc-start, o.name)
	}
	return fmt.Sprintf("%#x in %s", pc, o.name)
}

func (o *Object) line(pc uint64) (file string, line int) {
	if o.debug == nil {
		return "", 0
	}
	entries := o.debug.Reader()
	unit, err := entries.SeekPC(pc)
	if err != nil {
		return "", 0
	}
	lines, err := o.debug.LineReader(unit)
	if err != nil || lines == nil {
		return "", 0
	}
	// LineReader.SeekPC expects the sequences in order of address, which they are not once main has a section of its own.
	var row, next dwarf.LineEntry
	for row.File == nil || row.EndSequence || pc < row.Address || pc >= next.Address {
		if row = next; lines.Next(&next) != nil {
			return "", 0
		}
	}
	file, line = row.File.Name, row.Line
	if !isLibraryHeader(file) {
		return file, line
	}
	files := lines.Files()
	for _, call := range slices.Backward(o.inlinedAt(entries, pc)) {
		index, _ := call.Val(dwarf.AttrCallFile).(int64)
		at, _ := call.Val(dwarf.AttrCallLine).(int64)
		if index >= 0 && index < int64(len(files)) && files[index] != nil && !isLibraryHeader(files[index].Name) {
			return files[index].Name, int(at)
		}
	}
	return file, line
}

// isLibraryHeader is true of the files whose inline functions stand between the user's line and a call.
func isLibraryHeader(file string) bool {
	return strings.HasPrefix(file, "/usr/include/") || path.Base(file) == "farside_overloads.h"
}

// inlinedAt returns the inlined calls that hold pc in the rest of a unit, the outermost first.
func (o *Object) inlinedAt(entries *dwarf.Reader, pc uint64) (calls []*dwarf.Entry) {
	for {
		e, err := entries.Next()
		if err != nil || e == nil || e.Tag == dwarf.TagCompileUnit {
			return calls
		}
		if e.Tag != dwarf.TagInlinedSubroutine {
			continue
		}
		if ranges, _ := o.debug.Ranges(e); slices.ContainsFunc(ranges, func(r [2]uint64) bool { return r[0] <= pc && pc < r[1] }) {
			calls = append(calls, e)
		}
	}
}
