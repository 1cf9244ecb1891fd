package pmix

/*
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "shim.h"
*/
import "C"

import (
	"fmt"
	"strings"
	"unsafe"
)

// load prefers the copy that the process has, which is its MPI's.
func load(libraries []string) error {
	if open(Library, 1) == "" {
		return nil
	}
	var failures []string
	for _, name := range libraries {
		why := open(name, 0)
		if why == "" {
			return nil
		}
		failures = append(failures, why)
	}
	return fmt.Errorf("cannot load libpmix (%s): put its directory in LD_LIBRARY_PATH", strings.Join(failures, "; "))
}

// open returns the loader's message, which is empty on success.
func open(name string, onlyLoaded C.int) string {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	var why [512]C.char
	C.fs_pmix_load(cName, onlyLoaded, &why[0], C.size_t(len(why)))
	return C.GoString(&why[0])
}

func check(call string, status C.int) error {
	if status == 0 {
		return nil
	}
	return fmt.Errorf("PMIx_%s: %s", call, C.GoString(C.fs_pmix_error(status)))
}

func initialize() (namespace string, rank, size int, err error) {
	if err := check("Init", C.fs_pmix_init()); err != nil {
		return "", 0, 0, err
	}
	var n C.uint32_t
	if err := check("Get of the job's size", C.fs_pmix_size(&n)); err != nil {
		_ = finalize(NoDaemon) // no fence will follow
		return "", 0, 0, err
	}
	return C.GoString(C.fs_pmix_namespace()), int(C.fs_pmix_rank()), int(n), nil
}

func hasOwn(key string) bool {
	cKey := C.CString(key)
	defer C.free(unsafe.Pointer(cKey))
	return C.fs_pmix_has_own(cKey) != 0
}

func put(key, text string) error {
	cKey, cText := C.CString(key), C.CString(text)
	defer C.free(unsafe.Pointer(cKey))
	defer C.free(unsafe.Pointer(cText))
	if err := check("Put", C.fs_pmix_put(cKey, cText)); err != nil {
		return err
	}
	return check("Commit", C.fs_pmix_commit())
}

// fence is collective. When it returns, what every rank has put is on this host.
// It names that many ranks one by one, or with 0 the whole job.
func fence(listed int) error { return check("Fence", C.fs_pmix_fence(C.uint32_t(listed))) }

func publish(name, text string) error {
	cName, cText := C.CString(name), C.CString(text)
	defer C.free(unsafe.Pointer(cName))
	defer C.free(unsafe.Pointer(cText))
	return check("Publish", C.fs_pmix_publish(cName, cText))
}

// lookUp returns "" while nobody has published the name.
func lookUp(name string) (string, error) {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	var text *C.char
	err := check("Lookup", C.fs_pmix_lookup(cName, &text)) //nolint:gocritic // it reads what cgo makes of the call
	defer C.free(unsafe.Pointer(text))
	return C.GoString(text), err
}

func get(rank int, key string) (string, error) {
	cKey := C.CString(key)
	defer C.free(unsafe.Pointer(cKey))
	var text *C.char
	err := check("Get", C.fs_pmix_get(C.uint32_t(rank), cKey, &text)) //nolint:gocritic // it reads what cgo makes of the call
	defer C.free(unsafe.Pointer(text))
	return C.GoString(text), err
}

func finalize(daemon Daemon) error { return check("Finalize", C.fs_pmix_finalize(C.long(daemon))) }
func abort(status int) error       { return check("Abort", C.fs_pmix_abort(C.int(status))) }
