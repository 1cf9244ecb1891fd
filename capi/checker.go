package main

// #include "checker.h"
import "C"

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/capi/internal/symbols"
	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/engine"
)

// checked holds the checkers of the open pools, and is nil if there is none. It is replaced under checkedMu.
var (
	checked   atomic.Pointer[[]*check.Checker]
	checkedMu sync.Mutex
)

func checking() bool { return checked.Load() != nil }

func checkers() []*check.Checker {
	if all := checked.Load(); all != nil {
		return *all
	}
	return nil
}

// startChecking shows the program to the pool's checker, if it has one, until stop is called.
func startChecking(pool *engine.Pool) (stop func()) {
	c := check.Of(pool)
	if c == nil {
		return func() {}
	}
	checkedMu.Lock()
	defer checkedMu.Unlock()
	if !slices.Contains(checkers(), c) { // OpenSHMEM and MPI may share a pool
		c.SetForeign(&program)
	}
	checked.Store(new(append(slices.Clone(checkers()), c)))
	C.farside_start_checking()
	return func() {
		checkedMu.Lock()
		defer checkedMu.Unlock()
		rest, i := slices.Clone(checkers()), slices.Index(checkers(), c)
		if rest = slices.Delete(rest, i, i+1); len(rest) > 0 {
			checked.Store(&rest)
		} else {
			checked.Store(nil)
			C.farside_stop_checking()
		}
	}
}

// nameCaller tells the checker which routine this thread is in.
func nameCaller(routine *C.char) {
	if checking() {
		C.farside_name_caller(routine)
	}
}

//export farside_go_check_accesses
func farside_go_check_accesses(log *C.struct_access, n C.unsigned) {
	for _, c := range checkers() {
		for _, a := range unsafe.Slice(log, n) {
			c.Access(uint64(a.lo), int64(a.hi-a.lo), bool(a.write), uintptr(a.pc))
		}
	}
}

//export farside_go_check_saw
func farside_go_check_saw(addr C.uintptr_t, n C.size_t) {
	for _, c := range checkers() {
		c.Saw(uint64(addr), int64(n))
	}
}

// A foreignProgram is the [check.Foreign] of the process that has loaded this library.
type foreignProgram struct {
	mu      sync.Mutex
	objects map[string]*symbols.Object // by file, each read when it is first needed
	names   map[uintptr]string         // of routines, by the address of the name or of an instruction
}

var program = foreignProgram{objects: map[string]*symbols.Object{}, names: map[uintptr]string{}}

// Caller implements [check.Foreign].
func (p *foreignProgram) Caller() check.Call {
	caller := C.farside_caller()
	if caller.pc == 0 {
		return check.Call{}
	}
	name := p.routine(caller)
	// C hands Go an atomic's bits, and only the routine's name has the type.
	call := check.Call{Name: name, PC: uintptr(caller.pc), Float: strings.Contains(name, "_float_") || strings.Contains(name, "_double_")}
	for i, kept := range caller.kept {
		call.Kept[i] = check.Buffer{Address: uint64(kept.addr), Size: int64(kept.bytes), Written: bool(kept.written)}
	}
	return call
}

func (p *foreignProgram) routine(caller C.struct_caller) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := cmp.Or(uintptr(unsafe.Pointer(caller.routine)), uintptr(caller.entry))
	name, known := p.names[key]
	if known {
		return name
	}
	if caller.routine != nil {
		name = C.GoString(caller.routine)
	} else if o, bias := p.objectAt(uint64(key)); o != nil {
		if name, _ = o.Symbol(uint64(key) - 1 - bias); !strings.HasPrefix(name, "MPI_") {
			name = "" // the routine has jumped to a function of the layer's own
		}
	}
	p.names[key] = name
	return name
}

// Where implements [check.Foreign]. The call is the instruction before the one that it returns to.
func (p *foreignProgram) Where(pc uintptr) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	o, bias := p.objectAt(uint64(pc))
	if o == nil {
		return fmt.Sprintf("%#x", pc)
	}
	return o.Line(uint64(pc) - 1 - bias)
}

// Variable implements [check.Foreign].
func (p *foreignProgram) Variable(addr uint64) (name string, start uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	o, bias := p.objectAt(addr)
	if o == nil {
		return "", 0
	}
	name, start = o.Symbol(addr - bias)
	return name, start + bias
}

// Watch implements [check.Foreign].
func (*foreignProgram) Watch(addr uint64, n int64) { C.farside_watch(C.uintptr_t(addr), C.size_t(n)) }

// objectAt returns the executable or library that holds an address, or nil, and what the loader added to its addresses.
func (p *foreignProgram) objectAt(addr uint64) (o *symbols.Object, bias uint64) {
	found := C.farside_object_at(C.uintptr_t(addr))
	if found.file == nil {
		return nil, 0
	}
	file := cmp.Or(C.GoString(found.file), "/proc/thread-self/exe")
	if o = p.objects[file]; o == nil {
		name, _ := os.Readlink(file)
		o = symbols.Read(file, filepath.Base(cmp.Or(name, file)))
		p.objects[file] = o
	}
	return o, uint64(found.bias)
}
