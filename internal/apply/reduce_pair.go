package apply

type number interface{ integer | float }

// A pair has the layout that C gives it. It is always stored field by field,
// because assigning the struct would write its padding too.
type pair[V, I number] struct {
	value V
	index I
}

func (p pair[V, I]) beats(q pair[V, I], op Op) bool {
	return op == MaxLoc && p.value > q.value || op == MinLoc && p.value < q.value || p.value == q.value && p.index < q.index
}

// combinePairs is MaxLoc or MinLoc. If a value is a NaN, a's pair stays.
func combinePairs[V, I number](op Op, dstBytes, aBytes, bBytes []byte) {
	dst, a, b := Slice[pair[V, I]](dstBytes), Slice[pair[V, I]](aBytes), Slice[pair[V, I]](bBytes)
	for i := range dst {
		best, rival := a[i], b[i]
		if rival.beats(best, op) {
			best = rival
		}
		dst[i].value, dst[i].index = best.value, best.index
	}
}

// combineTrimmedPairs is combinePairs for an 8-byte value and its index, in 12 bytes.
func combineTrimmedPairs[V int64 | float64](op Op, dst, a, b []byte) {
	const size = 12
	for i := 0; i < len(dst); i += size {
		var best, rival pair[V, int32]
		copy(BytesOf(&best), a[i:i+size])
		if copy(BytesOf(&rival), b[i:i+size]); rival.beats(best, op) {
			best = rival
		}
		copy(dst[i:i+size], BytesOf(&best))
	}
}

func copyPairs[V integer](dstBytes, srcBytes []byte) {
	dst := Slice[pair[V, int32]](dstBytes)
	for i, p := range Slice[pair[V, int32]](srcBytes) {
		dst[i].value, dst[i].index = p.value, p.index
	}
}
