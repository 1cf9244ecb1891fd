package direct

import (
	"fmt"
	"unsafe"
)

// CDeclaration returns the watch as C declares it. The C library's header is generated from this, and its
// compiler checks the offsets against Go's, so the two cannot drift.
func CDeclaration() string {
	var w watch
	return fmt.Sprintf(`// A watch is how a PE says that it sleeps until some of its memory changes.
struct watch {
    uint32_t armed;
    uint64_t lo, hi; // its own addresses
};
_Static_assert(offsetof(struct watch, armed) == %d && offsetof(struct watch, lo) == %d && offsetof(struct watch, hi) == %d,
               "struct watch differs from Go's");
`, unsafe.Offsetof(w.armed), unsafe.Offsetof(w.lo), unsafe.Offsetof(w.hi))
}

// CControlDeclaration is CDeclaration for what C reads of a [Control]. It follows the watch and the stripes.
func CControlDeclaration() string {
	var c Control
	return fmt.Sprintf(`// The control words start a rank's main segment.
struct control {
    struct watch watch;
    uint64_t base; // the segment's address in its owner
    char others[%d];
    struct stripe stripes[STRIPES];
};
_Static_assert(offsetof(struct control, watch) == %d && offsetof(struct control, base) == %d &&
               offsetof(struct control, stripes) == %d && sizeof(struct stripe[STRIPES]) == %d, "struct control differs from Go's");
`, unsafe.Offsetof(c.stripes)-unsafe.Offsetof(c.base)-unsafe.Sizeof(c.base),
		unsafe.Offsetof(c.watch), unsafe.Offsetof(c.base), unsafe.Offsetof(c.stripes), unsafe.Sizeof(c.stripes))
}
