package convey

const (
	// ringSlots is how many frames a link holds, and so how many credits its sender has.
	ringSlots = 4
	wordSize  = 8
	cacheLine = 64
)

// Every PE exposes control words, and then a ring for each inLink. Each word has one writer,
// a neighbour, which sets it with a signal. These methods give the words' indices.

// arrivedWord counts the frames that have been put into an inLink's ring.
func (s shape) arrivedWord(inLink int) int { return inLink }

// creditedWord counts an outLink's frames that its receiver has finished with.
func (s shape) creditedWord(outLink int) int { return s.maxInLinks() + outLink }

// reportWord and resultWord belong to the waves.
func (s shape) reportWord(child int) int {
	return s.maxInLinks() + s.maxOutLinks() + (child-1)%treeArity
}
func (s shape) resultWord() int { return s.maxInLinks() + s.maxOutLinks() + treeArity }

func (s shape) controlSize() int { return (s.resultWord() + 1) * wordSize }

// slotOffset is the place of an inLink's nth frame.
func (s shape) slotOffset(inLink int, nth uint64) int {
	rings := (s.controlSize() + cacheLine - 1) &^ (cacheLine - 1)
	return rings + (inLink*ringSlots+int(nth%ringSlots))*s.frameSize
}

func (s shape) memorySize() int { return s.slotOffset(s.maxInLinks(), 0) }
