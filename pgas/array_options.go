package pgas

import (
	"cmp"
	"slices"

	"github.com/farside/farside/internal/agree"
)

const forArray subject = "an Array"

// arrayOptions has an entry for each dimension in every field that is not nil.
type arrayOptions struct {
	grid, cycles, ghosts []int
	boundaries           [][]int
	periodic             []bool
}

// Grid says among how many PEs each dimension of an array is divided. A 0 leaves that dimension to the library,
// so Grid(0, 1) gives each PE whole rows. PEs take their places in row-major order, and any left over own nothing.
func Grid(parts ...int) Option {
	return perDimension("Grid", parts, func(o *arrayOptions) *[]int { return &o.grid })
}

// BlockCyclic cuts each dimension of an array into blocks of the given length, and deals them to the grid's
// PEs in turn. A 0 leaves that dimension with one block for each. See [Array.Blocks].
func BlockCyclic(lengths ...int) Option {
	return perDimension("BlockCyclic", lengths, func(o *arrayOptions) *[]int { return &o.cycles })
}

// Ghosts surrounds each block of an array with cells that [Array.UpdateGhosts] fills from its neighbours.
// It takes their width in each dimension, which may be more than a block's length.
func Ghosts(widths ...int) Option {
	return perDimension("Ghosts", widths, func(o *arrayOptions) *[]int { return &o.ghosts })
}

func perDimension(name string, values []int, field func(*arrayOptions) *[]int) Option {
	values = append([]int{}, values...)
	return Option{name, forArray, func(o *options) error {
		if slices.ContainsFunc(values, func(n int) bool { return n < 0 }) {
			return agree.Invalid("%s has a negative number: %v", name, values)
		}
		*field(&o.array) = values
		return nil
	}}
}

// Boundaries gives, for each dimension of an array, the indices at which one PE's block ends and the next begins.
// So Boundaries([]int{10, 50}, nil) gives three PEs the rows below 10, those below 50, and the rest.
// A block may be empty. A dimension with no boundaries is not divided, unless [Grid] says so.
func Boundaries(indices ...[]int) Option {
	boundaries := make([][]int, len(indices))
	for dim, list := range indices {
		boundaries[dim] = append([]int(nil), list...)
	}
	return Option{"Boundaries", forArray, func(o *options) error {
		o.array.boundaries = boundaries
		return nil
	}}
}

// Periodic says, for each dimension of an array, whether the ghost cells beyond one edge copy the
// elements at the other. Where they do not, the library leaves them to the program, for its boundary conditions.
func Periodic(wraps ...bool) Option {
	wraps = append([]bool{}, wraps...)
	return Option{"Periodic", forArray, func(o *options) error {
		o.array.periodic = wraps
		return nil
	}}
}

// fit gives every field an entry for each dimension.
func (o *arrayOptions) fit(dims int) error {
	if o.grid == nil && o.boundaries != nil {
		o.grid = make([]int, dims)
		for dim := range min(dims, len(o.boundaries)) {
			o.grid[dim] = len(o.boundaries[dim]) + 1
		}
	}
	return cmp.Or(fitOption("Boundaries", &o.boundaries, dims), fitOption("Grid", &o.grid, dims),
		fitOption("BlockCyclic", &o.cycles, dims), fitOption("Ghosts", &o.ghosts, dims), fitOption("Periodic", &o.periodic, dims))
}

func fitOption[T any](name string, values *[]T, dims int) error {
	if *values == nil {
		*values = make([]T, dims)
	}
	if len(*values) != dims {
		return agree.Invalid("%s needs one argument for each of the array's %d dimensions, and has %d", name, dims, len(*values))
	}
	return nil
}

// gridFor returns the number of parts in each dimension.
func (o *arrayOptions) gridFor(shape []int, pes int) ([]int, error) {
	grid, spare := slices.Clone(o.grid), pes
	var free []int
	for dim := range grid {
		if given := len(o.boundaries[dim]); given > 0 {
			if o.cycles[dim] != 0 {
				return nil, agree.Invalid("dimension %d has both Boundaries and BlockCyclic", dim)
			}
			if grid[dim] = cmp.Or(grid[dim], given+1); grid[dim] != given+1 {
				return nil, agree.Invalid("dimension %d has %d parts by Grid, but %d by Boundaries", dim, grid[dim], given+1)
			}
		}
		if grid[dim] == 0 {
			grid[dim], free = 1, append(free, dim)
		}
		spare /= grid[dim]
	}
	if spare == 0 {
		return nil, agree.Invalid("a grid of %v needs more than the team's %d PEs", grid, pes)
	}
	if free == nil {
		return grid, nil
	}
	// Each factor, largest first, divides the dimension that has most left for each part. Blocks then come out
	// near to cubes, which have the least surface. A tie goes to the first, which keeps rows long.
	left := func(dim int) float64 {
		return float64(shape[dim]) / float64(max(1, o.cycles[dim])) / float64(grid[dim])
	}
	for _, factor := range slices.Backward(primeFactors(spare)) {
		grid[slices.MaxFunc(free, func(a, b int) int { return cmp.Compare(left(a), left(b)) })] *= factor
	}
	return grid, nil
}

func primeFactors(n int) (factors []int) {
	for p := 2; n > 1; p++ {
		for ; n%p == 0; n /= p {
			factors = append(factors, p)
		}
	}
	return factors
}
