package apply

import (
	"fmt"
	"testing"
)

// The destinations are shared mappings, as a peer's memory is.

func BenchmarkCopy(b *testing.B) {
	for _, n := range []int{8, 256, 2048, 4 << 10, 64 << 10, 1 << 20, 32 << 20} {
		dst, src := fenced(b, n), noise(1, n)
		copy(dst, src) // faults the pages in
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			b.SetBytes(int64(n))
			for range b.N {
				Copy(dst, src)
			}
		})
		b.Run(fmt.Sprint(n, "/builtin"), func(b *testing.B) {
			b.SetBytes(int64(n))
			for range b.N {
				copy(dst, src)
			}
		})
	}
}

func BenchmarkReduce(b *testing.B) {
	const n = 64 << 10
	acc, in := fenced(b, n), make([]byte, n)
	for _, typ := range []Type{Int32, Int64, Float64} {
		for op := Sum; op <= Max; op++ {
			b.Run(fmt.Sprintf("%v/%v", typ, op), func(b *testing.B) {
				b.SetBytes(n)
				for range b.N {
					Reduce(op, typ, acc, in)
				}
			})
		}
	}
}

func BenchmarkAccumulate(b *testing.B) {
	g, mem, in, fetched := newGuard(), fenced(b, 128<<10), make([]byte, 64<<10), make([]byte, 8)
	for name, f := range map[string]func() error{
		"one":         func() error { return g.Accumulate(Sum, Float64, mem[:8], 0, in, nil) },
		"fetch":       func() error { return g.Accumulate(Sum, Int64, mem[:8], 0, in, fetched) },
		"compareSwap": func() error { return g.CompareSwap(mem[:8], 0, in, in, fetched) },
		"64KiB":       func() error { return g.Accumulate(Sum, Float64, mem[:64<<10], 0, in, nil) },
		"64KiB+8":     func() error { return g.Accumulate(Sum, Float64, mem[8:][:64<<10], 8, in, nil) },
		"patch32x32":  func() error { return g.AccumulateRuns(Sum, Float64, mem, 0, 0, []Run{{0, 256, 512, 32}}, in, nil) },
		"strided1024": func() error { return g.AccumulateRuns(Sum, Float64, mem, 0, 0, []Run{{0, 8, 16, 1024}}, in, nil) },
	} {
		b.Run(name, func(b *testing.B) {
			for range b.N {
				if err := f(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkGather1024(b *testing.B) {
	mem, dst := make([]byte, 64<<10), make([]byte, 32<<10)
	for _, n := range []int64{1, 8, 16, 24} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for range b.N {
				Gather(dst, mem, 0, []Run{{0, n, 2 * n, 1024}})
			}
		})
	}
}

func BenchmarkFence(b *testing.B) {
	for range b.N {
		Fence()
	}
}

func BenchmarkTypeOf(b *testing.B) {
	for range b.N {
		if TypeOf[float64]() != Float64 {
			b.Fatal("wrong type")
		}
	}
}

func BenchmarkPointerFree(b *testing.B) {
	b.Run("number", benchmarkPointerFree[int64])
	b.Run("struct", benchmarkPointerFree[Run])
}

func benchmarkPointerFree[T any](b *testing.B) {
	for range b.N {
		if err := PointerFree[T](); err != nil {
			b.Fatal(err)
		}
	}
}
