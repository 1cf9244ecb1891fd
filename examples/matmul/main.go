// Matmul multiplies two distributed matrices block by block. Whichever PE is free takes the next block of the product.
//
//	farside run -n 4 ./examples/matmul [-n N] [-block B] [-save FILE.npy]
package main

import (
	"cmp"
	"flag"
	"fmt"

	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
)

var (
	n     = flag.Int("n", 512, "the matrices have `N` rows and columns")
	block = flag.Int("block", 64, "multiply blocks of `B` rows and columns")
	save  = flag.String("save", "", "write the product to `FILE`, for NumPy")
)

const maxN = 100_000 // up to which the product's elements are exact

type matrix = pgas.Array[float64]

func main() {
	flag.Parse()
	shmem.Main(func(world *shmem.Team) error {
		if flag.NArg() > 0 || *n < 1 || *n > maxN || *block < 1 {
			return fmt.Errorf("usage: matmul [-n N] [-block B] [-save FILE.npy], where N is from 1 to %d", maxN)
		}
		a, errA := newMatrix(world, func(i, k int) int { return i + k })
		b, errB := newMatrix(world, func(k, j int) int { return k - 2*j })
		c, errC := newMatrix(world, func(_, _ int) int { return 0 })
		if err := cmp.Or(errA, errB, errC); err != nil {
			return err
		}
		if err := multiply(world, c, a, b, min(*block, *n)); err != nil {
			return err
		}
		if err := check(world, c); err != nil || *save == "" {
			return err
		}
		return c.Save(*save)
	})
}

// eachLocal visits this PE's elements.
func eachLocal(m *matrix, visit func(i, j int, element *float64)) {
	data, box := m.Local()
	width := box.Hi[1] - box.Lo[1]
	for at := range data {
		visit(box.Lo[0]+at/width, box.Lo[1]+at%width, &data[at])
	}
}

func newMatrix(world *shmem.Team, value func(i, j int) int) (*matrix, error) {
	m, err := pgas.NewArray[float64](world, []int{*n, *n})
	if err != nil {
		return nil, err
	}
	eachLocal(m, func(i, j int, element *float64) { *element = float64(value(i, j)) })
	return m, m.Sync()
}

// multiply adds a times b to c. Its blocks need not line up with those that the PEs own.
func multiply(world *shmem.Team, c, a, b *matrix, side int) error {
	box := func(i, j int) pgas.Box {
		return pgas.Box{Lo: []int{i, j}, Hi: []int{min(i+side, *n), min(j+side, *n)}}
	}
	blocks := (*n + side - 1) / side
	left, right, product := make([]float64, side*side), make([]float64, side*side), make([]float64, side*side)
	for task := range pgas.Share(world, blocks*blocks) {
		i, j := task/blocks*side, task%blocks*side
		rows, columns := min(side, *n-i), min(side, *n-j)
		clear(product)
		for k := 0; k < *n; k += side {
			pending := a.StartGet(left, box(i, k))
			if err := cmp.Or(b.Get(right, box(k, j)), pending.Wait()); err != nil {
				return err
			}
			inner := min(side, *n-k)
			for at, x := range left[:rows*inner] {
				row := product[at/inner*columns:][:columns]
				for column, y := range right[at%inner*columns:][:columns] {
					row[column] += x * y
				}
			}
		}
		if err := pgas.Add(c, box(i, j), product); err != nil {
			return err
		}
	}
	return c.Sync()
}

// check compares every element with the closed form of the sum of (i+k)(k-2j) over k.
func check(world *shmem.Team, c *matrix) error {
	sum, squares, wrong := *n*(*n-1)/2, *n*(*n-1)*(2**n-1)/6, 0
	eachLocal(c, func(i, j int, element *float64) {
		if *element != float64(squares+(i-2*j)*sum-2*i*j**n) {
			wrong++
		}
	})
	if wrong = shmem.ReduceValue(world, wrong, shmem.Sum); wrong > 0 {
		return fmt.Errorf("check failed: %d elements of the product are wrong", wrong)
	}
	if world.MyPE() == 0 {
		fmt.Printf("all %d by %d elements of the product are right\n", *n, *n)
	}
	return nil
}
