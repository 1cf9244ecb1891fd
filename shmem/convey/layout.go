package convey

const (
	// ringSlots is how many frames a link holds, and so how many credits its sender has.
	ringSlots = 4
	wordSize  = 8
	cacheLine = 64
)

// Every PE exposes control words, and then a ring for each inlet. Each word has one writer,
// a neighbour, which sets it with a signal. These methods give the words' indices.

// arrivedWord counts the frames that have been put into an inlet's ring.
func (s shape) arrivedWord(inlet int) int { return inlet }

// creditedWord counts an outlet's frames that its receiver has finished with.
func (s shape) creditedWord(outlet int) int { return s.maxInlets() + outlet }

// reportWord and verdictWord belong to the waves.
func (s shape) reportWord(child int) int { return s.maxInlets() + s.maxOutlets() + (child-1)%treeArity }
func (s shape) verdictWord() int         { return s.maxInlets() + s.maxOutlets() + treeArity }

func (s shape) controlSize() int { return (s.verdictWord() + 1) * wordSize }

// slotOffset is the place of an inlet's nth frame.
func (s shape) slotOffset(inlet int, nth uint64) int {
	rings := (s.controlSize() + cacheLine - 1) &^ (cacheLine - 1)
	return rings + (inlet*ringSlots+int(nth%ringSlots))*s.frameSize
}

func (s shape) memorySize() int { return s.slotOffset(s.maxInlets(), 0) }
