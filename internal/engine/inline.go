package engine

// The compiler hands a method's body to a package's importers only if that package declares it or has inlined it.
// The layers above do not import the parts, so their fast paths would make a call for each of these.
// Nothing calls this function: it is here to be compiled. tests/examples checks the result.
func inlineForImporters(r *Remote, heap *Symmetric, event *EventCount, request *Request, wait *Wait, wakeup *Wakeup) { //nolint:unused // as above
	if m := r.Mapped(); r.Awaited(m, 0, 0) && r.At(m, 0) != nil && request.Done() && request.Err() == nil {
		wait.Watch(heap.Bytes())
		event.Notify()
		wakeup.Notify()
	}
}
