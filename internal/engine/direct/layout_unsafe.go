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
	return fastBoxDeclaration() + fmt.Sprintf(`
// The control words start a rank's main segment.
struct control {
    struct watch watch;
    uint64_t base; // the segment's address in its owner
    char others[%d];
    struct stripe stripes[STRIPES];
    struct fast_box fast_box;
};
_Static_assert(offsetof(struct control, watch) == %d && offsetof(struct control, base) == %d &&
               offsetof(struct control, stripes) == %d && offsetof(struct control, fast_box) == %d, "struct control differs from Go's");
`, unsafe.Offsetof(c.stripes)-unsafe.Offsetof(c.base)-unsafe.Sizeof(c.base),
		unsafe.Offsetof(c.watch), unsafe.Offsetof(c.base), unsafe.Offsetof(c.stripes), unsafe.Offsetof(c.FastBox))
}

func fastBoxDeclaration() string {
	var b FastBox
	return fmt.Sprintf(`// internal/engine/direct/fastbox.go tells how to use these.
enum { FAST_BYTES = %d };
enum fast_op { FAST_PUT = %d, FAST_GET = %d, FAST_FETCH_ADD = %d };
struct fast_request {
    uint32_t op, length;
    uint64_t key;
    int64_t offset;
    char data[FAST_BYTES];
};
struct fast_box {
    _Alignas(128) int32_t servers;
    _Alignas(128) uint64_t claim;
    uint64_t sequence;
    _Alignas(128) uint64_t posted;
    struct fast_request request;
    _Alignas(128) uint64_t answered;
    uint64_t refused;
    char fetched[FAST_BYTES];
};
_Static_assert(offsetof(struct fast_box, claim) == %d && offsetof(struct fast_box, sequence) == %d && offsetof(struct fast_box, posted) == %d &&
               offsetof(struct fast_box, request.data) == %d && offsetof(struct fast_box, fetched) == %d, "struct fast_box differs from Go's");
`, FastBytes, FastPut, FastGet, FastFetchAdd, unsafe.Offsetof(b.claim), unsafe.Offsetof(b.sequence), unsafe.Offsetof(b.posted),
		unsafe.Offsetof(b.request)+unsafe.Offsetof(b.request.Data), unsafe.Offsetof(b.fetched))
}
