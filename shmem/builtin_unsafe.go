package shmem

import (
	"maps"
	"runtime"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/internal/apply"
)

// PEs compare their operations, so a reduction has to know whether its Op is Sum, Max or another of
// this package's. The function's address does not tell: the compiler makes a wrapper for each type, and
// another, named after the user's function, wherever generic code passes Sum[T]. So the Op is asked:
//
//  1. Only a generic function of this package or a closure in generic code, on a kind of number, can be
//     such a wrapper. Its name tells. No other is called, since a user's Op may have effects.
//  2. probe calls it with empty arrays, which an Op combines by doing nothing.
//  3. A built-in that gets empty arrays looks at its caller. Stack traces leave wrappers out, so that is
//     probe exactly if the Op is the built-in itself, and not a user's function that calls it.
//     It then writes its apply.Op just past the end of acc.
//
// The answer is kept by the address of the code, so each Op is asked once.

// builtins is replaced whole, never changed. An entry that a race loses is found again.
var builtins atomic.Pointer[map[uintptr]apply.Op]

func init() { builtins.Store(&map[uintptr]apply.Op{}) }

// codeOf returns the address of a function's code, as reflect.Value.Pointer does.
func codeOf[T any](op Op[T]) uintptr { return **(**uintptr)(unsafe.Pointer(&op)) }

// builtinOf returns what op does, or 0 if it is the user's own.
func builtinOf[T any](op Op[T]) apply.Op {
	code, known := codeOf(op), *builtins.Load()
	builtin, ok := known[code]
	if ok {
		return builtin
	}
	if apply.TypeOf[T]() != 0 && mayBeWrapper(runtime.FuncForPC(code).Name()) {
		answer := make([]T, 1)
		probe(op, answer[:0])
		builtin = apply.Op(apply.Bytes(answer)[0])
	}
	known = maps.Clone(known)
	known[code] = builtin
	builtins.Store(new(known))
	return builtin
}

func mayBeWrapper(name string) bool {
	generic, closure, _ := strings.Cut(name, "[...]")
	return closure != "" || generic != name && strings.Contains(generic, "/farside/shmem.")
}

func probe[T any](op Op[T], acc []T) {
	defer func() { _ = recover() }() // a user's Op may count on one element, and is then no built-in
	op(acc, nil)
}

// answerProbe is called by combine, which a built-in calls.
func answerProbe(op apply.Op, answer []byte) {
	const skip = 4 // Callers, answerProbe, combine and the built-in
	var caller [1]uintptr
	frame, _ := runtime.CallersFrames(caller[:runtime.Callers(skip, caller[:])]).Next()
	if strings.HasSuffix(frame.Function, "/farside/shmem.probe[...]") {
		answer[0] = byte(op)
	}
}
