package bench

import "github.com/farside/farside/pgas"

const patchSide = 32

func arrayRows() []Row { return []Row{{"pgas/patch_add", patchSide * patchSide * 8, patchAdd}} }

// patchAdd has PE 0 add to a patch of PE 1's, whose rows are twice as long, and wait until that is in.
func patchAdd(t *timer) {
	const side, top = 2 * patchSide, 2*patchSide + 8
	a := must(pgas.NewArray[float64](t.world, []int{side * t.world.NPEs(), side}, pgas.Grid(0, 1)))
	ones := filled(patchSide*patchSide, 1.0)
	t.loop(t.me == 0, func(n int) {
		for range n {
			check(pgas.Add(a, pgas.Box{Lo: []int{top, 0}, Hi: []int{top + patchSide, patchSide}}, ones))
			check(a.Flush())
		}
	})
	check(a.Close())
}
