package apply

import (
	"fmt"
	"unsafe"
)

// CDeclaration returns the table of stripes as C declares it, for a direct path whose accumulates must exclude a [Guard]'s.
func CDeclaration() string {
	var s stripe
	return fmt.Sprintf(`// A stripe is the lock of some aligned spans of its owner's addresses. holder is 0, or a rank plus one.
// Whoever needs two takes them in the order of the table.
struct stripe {
    uint32_t holder;
    char padding[%d];
};
_Static_assert(offsetof(struct stripe, holder) == %d && sizeof(struct stripe) == %d, "struct stripe differs from Go's");
enum { STRIPES = %d, SPAN_SIZE = %d, STALL_AFTER = %d };
#define STRIPE_INDEX(owner_address) ((uint64_t)(owner_address) / SPAN_SIZE * UINT64_C(%#x) >> %d)
`, unsafe.Sizeof(s)-unsafe.Sizeof(s.holder), unsafe.Offsetof(s.holder), unsafe.Sizeof(s),
		1<<stripeBits, spanSize, stallAfter, uint64(stripeHash), 64-stripeBits)
}
