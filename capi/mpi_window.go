package main

// #include "mpi_host.h"
import "C"

import (
	"maps"
	"slices"
	"strings"
	"unsafe"

	"github.com/farside/farside/osc"
)

// An mpiWindow is Go's half of a window of the MPI layer.
type mpiWindow struct {
	*osc.Window
	comm *osc.Comm
}

var windows = newHandles[mpiWindow](nil)

// onWindow is the body of a call that is not made often.
func onWindow(handle C.go_handle, body func(*mpiWindow) error) C.error_class {
	if w := windows.get(handle); w != nil {
		return toClass(body(w))
	}
	return toClass(errFreedWindow)
}

// oscRank keeps a bad rank from being taken for osc's ProcNull.
func oscRank(rank C.int) int {
	switch rank {
	case C.NULL_RANK:
		return osc.ProcNull
	case osc.ProcNull:
		return -1
	}
	return int(rank)
}

// hintsOf leaves out the values that osc would refuse. MPIs ignore those, and so programs have them.
func hintsOf(info *C.struct_info, comm *osc.Comm) map[string]string {
	if info.size == 0 {
		return nil
	}
	hints := map[string]string{}
	words := strings.Split(C.GoStringN(info.text, C.int(info.size-1)), "\x00")
	for pair := range slices.Chunk(words, 2) {
		if _, err := osc.AllocMem[byte](comm, 0, osc.Info(pair[0], pair[1])); err == nil { // which only checks
			hints[pair[0]] = pair[1]
		}
	}
	return hints
}

func makeWindow(comm *osc.Comm, args *C.struct_window_args) (*osc.Window, error) {
	var opts []osc.Option
	for key, value := range hintsOf(&args.info, comm) {
		opts = append(opts, osc.Info(key, value))
	}
	size, unit := int64(args.part.bytes), int(args.part.disp_unit)
	if args.declined {
		size = -1
	}
	switch {
	case args.flavor == C.FLAVOR_SHARED:
		return osc.AllocateSharedWindow(comm, size, unit, opts...)
	case args.flavor == C.FLAVOR_ALLOCATE || size < 0: // the way to fail on all ranks
		return osc.AllocateWindow(comm, size, unit, opts...)
	case args.flavor == C.FLAVOR_DYNAMIC:
		return osc.CreateDynamic(comm, opts...)
	case size == 0:
		return osc.CreateWindow(comm, nil, unit, opts...)
	default:
		return osc.CreateWindow(comm, unsafe.Slice((*byte)(args.part.base), size), unit, opts...)
	}
}

//export farside_go_mpi_make_window
func farside_go_mpi_make_window(comm C.go_handle, args *C.struct_window_args, made *C.go_handle) C.error_class {
	c := communicators.get(comm)
	w, err := makeWindow(c, args)
	if err != nil {
		return toClass(err)
	}
	if args.flavor == C.FLAVOR_ALLOCATE || args.flavor == C.FLAVOR_SHARED {
		args.part.base = pointerTo(w.Bytes())
	}
	*made = windows.add(&mpiWindow{Window: w, comm: c})
	return C.CLASS_NONE
}

//export farside_go_mpi_free_window
func farside_go_mpi_free_window(window C.go_handle) C.error_class {
	return onWindow(window, func(w *mpiWindow) error {
		err := w.Free()
		if err == nil {
			windows.remove(window)
		}
		return err
	})
}

//export farside_go_mpi_attach
func farside_go_mpi_attach(window C.go_handle, base unsafe.Pointer, size C.int64_t) C.error_class {
	return onWindow(window, func(w *mpiWindow) error {
		_, err := osc.Attach(w.Window, unsafe.Slice((*byte)(base), size))
		return err
	})
}

//export farside_go_mpi_detach
func farside_go_mpi_detach(window C.go_handle, base C.uintptr_t) C.error_class {
	return onWindow(window, func(w *mpiWindow) error { return w.Detach(int64(base)) })
}

//export farside_go_mpi_shared_query
func farside_go_mpi_shared_query(window C.go_handle, rank C.int, part *C.struct_part) C.error_class {
	return onWindow(window, func(w *mpiWindow) error {
		mem, unit, err := w.SharedQuery(oscRank(rank))
		part.base, part.bytes, part.disp_unit = pointerTo(mem), C.int64_t(len(mem)), C.int64_t(unit)
		return err
	})
}

//export farside_go_mpi_set_name
func farside_go_mpi_set_name(window C.go_handle, name C.c_string) C.error_class {
	return onWindow(window, func(w *mpiWindow) error {
		w.SetName(C.GoString(name))
		return nil
	})
}

//export farside_go_mpi_set_info
func farside_go_mpi_set_info(window C.go_handle, info *C.struct_info) C.error_class {
	return onWindow(window, func(w *mpiWindow) error { return w.SetInfo(hintsOf(info, w.comm)) })
}

//export farside_go_mpi_get_info
func farside_go_mpi_get_info(window C.go_handle, info *C.struct_info) C.error_class {
	return onWindow(window, func(w *mpiWindow) error {
		var text []byte
		hints := w.Info()
		for _, key := range slices.Sorted(maps.Keys(hints)) {
			text = append(text, key+"\x00"+hints[key]+"\x00"...)
		}
		info.text, info.size = (*C.char)(C.CBytes(text)), C.size_t(len(text))
		return nil
	})
}
