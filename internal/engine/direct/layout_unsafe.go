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
