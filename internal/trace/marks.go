package trace

// severalPeers is the peer of a mark whose operations had more than one.
const severalPeers = -1

// A mark stands for operations of one kind on one path, the first of which began at start.
type mark struct {
	start int64
	kind  Kind
	path  uint8 // index in record.paths
	peer  int
	traffic
}

// A markLog gives each operation a mark until it is full. From then on, like operations in one
// interval share a mark, and the intervals double whenever it fills again.
type markLog struct {
	limit  int
	width  int64 // of an interval in nanoseconds, or 0
	marks  []mark
	latest [maxPaths][kinds]int // 1 + the index of the last mark of that sort, or 0
}

// add reports false if m was lost, which takes a limit lower than the number of sorts of mark.
func (l *markLog) add(m mark) bool {
	for !l.place(m) {
		if l.width > m.start {
			return false
		}
		l.coarsen()
	}
	return true
}

func (l *markLog) place(m mark) bool {
	latest := &l.latest[m.path][m.kind]
	if l.width > 0 && *latest > 0 {
		if last := &l.marks[*latest-1]; last.start/l.width == m.start/l.width {
			last.add(m.traffic)
			if last.peer != m.peer {
				last.peer = severalPeers
			}
			return true
		}
	}
	if len(l.marks) == l.limit {
		return false
	}
	l.marks = append(l.marks, m)
	*latest = len(l.marks)
	return true
}

// coarsen works in place: it never writes past the mark that it has just read.
func (l *markLog) coarsen() {
	const narrowest = 1000
	old := l.marks
	*l = markLog{limit: l.limit, width: max(2*l.width, narrowest), marks: old[:0]}
	for _, m := range old {
		l.place(m)
	}
}
