package shmem

// A Cmp compares a word, on the left, with a value.
type Cmp struct{ accepts uint8 }

const (
	less = 1 << iota
	equal
	greater
)

// The comparisons.
var (
	EQ = Cmp{equal}
	NE = Cmp{less | greater}
	GT = Cmp{greater}
	GE = Cmp{greater | equal}
	LT = Cmp{less}
	LE = Cmp{less | equal}
)

func holds[T AtomicInt](word T, c Cmp, v T) bool {
	switch {
	case word < v:
		return c.accepts&less != 0
	case word > v:
		return c.accepts&greater != 0
	default:
		return c.accepts&equal != 0
	}
}

func (t *Team) checkCmp(c Cmp) {
	if c.accepts == 0 {
		t.job.fail(noPE, invalid("a Cmp is EQ, NE, GT, GE, LT or LE"))
	}
}
