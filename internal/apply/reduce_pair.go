package apply

type number interface{ integer | float }

// A pair has the layout that C gives it. It is always stored field by field,
// because assigning the struct would write its padding too.
type pair[V, I number] struct {
	value V
	index I
}

// combinePairs is MaxLoc or MinLoc. If a value is a NaN, a's pair stays.
func combinePairs[V, I number](op Op, dstBytes, aBytes, bBytes []byte) {
	dst, a, b := Slice[pair[V, I]](dstBytes), Slice[pair[V, I]](aBytes), Slice[pair[V, I]](bBytes)
	for i := range dst {
		best, rival := a[i], b[i]
		if op == MaxLoc && rival.value > best.value ||
			op == MinLoc && rival.value < best.value ||
			rival.value == best.value && rival.index < best.index {
			best = rival
		}
		dst[i].value, dst[i].index = best.value, best.index
	}
}

func copyPairs[V integer](dstBytes, srcBytes []byte) {
	dst := Slice[pair[V, int32]](dstBytes)
	for i, p := range Slice[pair[V, int32]](srcBytes) {
		dst[i].value, dst[i].index = p.value, p.index
	}
}
