package main

// #include "mpi_host.h"
import "C"

import (
	"cmp"
	"slices"

	"github.com/farside/farside/osc"
)

var rmaOps = [C.RMA_OPS]osc.Op{
	C.RMA_SUM: osc.Sum, C.RMA_PROD: osc.Prod, C.RMA_MIN: osc.Min, C.RMA_MAX: osc.Max,
	C.RMA_LAND: osc.LAnd, C.RMA_LOR: osc.LOr, C.RMA_LXOR: osc.LXor, C.RMA_BAND: osc.BAnd, C.RMA_BOR: osc.BOr, C.RMA_BXOR: osc.BXor,
	C.RMA_MAXLOC: osc.MaxLoc, C.RMA_MINLOC: osc.MinLoc, C.RMA_REPLACE: osc.Replace, C.RMA_NO_OP: osc.NoOp,
}

var requests = newHandles[osc.Request](nil)

func bufferOf(s *C.struct_side) (osc.Buffer, error) {
	t, err := typeOf(s)
	return osc.UnsafeBuf(s.address, int(s.count), t), err
}

//export farside_go_mpi_operate
func farside_go_mpi_operate(window C.go_handle, o *C.struct_operation) C.error_class {
	w := windows.get(window)
	if w == nil {
		return toClass(errFreedWindow)
	}
	if checking() {
		describeOperation(o)
	}
	origin, originErr := bufferOf(&o.origin)
	result, resultErr := bufferOf(&o.result)
	targetType, err := typeOf(&o.target)
	if err = cmp.Or(err, originErr, resultErr); err != nil {
		return toClass(err)
	}
	at, op := osc.Target{Rank: oscRank(o.rank), Disp: int64(o.disp), Count: int(o.target.count), Type: targetType}, rmaOps[o.op]
	if o.with_request {
		return toClass(w.request(o, origin, result, at, op))
	}
	switch o.verb {
	case C.VERB_PUT:
		return toClass(w.Put(origin, at))
	case C.VERB_GET:
		return toClass(w.Get(result, at))
	case C.VERB_ACCUMULATE:
		return toClass(w.Accumulate(origin, at, op))
	case C.VERB_GET_ACCUMULATE:
		return toClass(w.GetAccumulate(result, origin, at, op))
	case C.VERB_FETCH_AND_OP:
		return toClass(w.FetchAndOp(result, origin, at, op))
	default:
		return toClass(w.CompareAndSwap(result, osc.UnsafeBuf(o.compare, at.Count, at.Type), origin, at))
	}
}

func (w *mpiWindow) request(o *C.struct_operation, origin, result osc.Buffer, at osc.Target, op osc.Op) (err error) {
	var r *osc.Request
	switch o.verb {
	case C.VERB_PUT:
		r, err = w.RPut(origin, at)
	case C.VERB_GET:
		r, err = w.RGet(result, at)
	case C.VERB_ACCUMULATE:
		r, err = w.RAccumulate(origin, at, op)
	default:
		r, err = w.RGetAccumulate(result, origin, at, op)
	}
	if err != nil {
		return err
	}
	if checking() { // the checker takes a test for the program's own
		o.request = requests.add(r)
		return nil
	}
	done, err := r.Test()
	if !done {
		o.request = requests.add(r)
	}
	return err
}

// farside_go_mpi_test_requests fails if any request has, so that the cause can be shown.
//
//export farside_go_mpi_test_requests
func farside_go_mpi_test_requests(list *C.struct_pending) (failure C.error_class) {
	// Room for a few keeps a loop of tests from allocating.
	entries, pending := make([]*C.struct_pending, 0, 16), make([]*osc.Request, 0, 16)
	for p := list; p != nil; p = p.next {
		entries, pending = append(entries, p), append(pending, requests.get(p._go))
	}
	done, _ := osc.TestSome(pending) // each request still has its own error
	for _, i := range slices.Backward(done) {
		p := entries[i]
		if class := toClass(requests.get(p._go).Wait()); class != C.CLASS_NONE {
			p.error, failure = C.enum_error_class(class), class
		}
		requests.remove(p._go)
		p._go = 0
	}
	return failure
}
