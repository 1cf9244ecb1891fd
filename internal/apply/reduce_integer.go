package apply

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

func combineIntegers[T integer](op Op, dstBytes, aBytes, bBytes []byte) {
	dst := Slice[T](dstBytes)
	a, b := Slice[T](aBytes)[:len(dst)], Slice[T](bBytes)[:len(dst)]
	switch op {
	case Sum:
		for i := range dst {
			dst[i] = a[i] + b[i]
		}
	case Prod:
		for i := range dst {
			dst[i] = a[i] * b[i]
		}
	case Min:
		for i := range dst {
			dst[i] = min(a[i], b[i])
		}
	case Max:
		for i := range dst {
			dst[i] = max(a[i], b[i])
		}
	case LAnd:
		for i := range dst {
			dst[i] = truth(a[i]) & truth(b[i])
		}
	case LOr:
		for i := range dst {
			dst[i] = truth(a[i] | b[i])
		}
	case LXor:
		for i := range dst {
			dst[i] = truth(a[i]) ^ truth(b[i])
		}
	case BAnd:
		for i := range dst {
			dst[i] = a[i] & b[i]
		}
	case BOr:
		for i := range dst {
			dst[i] = a[i] | b[i]
		}
	case BXor:
		for i := range dst {
			dst[i] = a[i] ^ b[i]
		}
	}
}

func truth[T integer](v T) T {
	if v != 0 {
		return 1
	}
	return 0
}
