package foreign

import (
	"fmt"
	"strings"
	"unsafe"
)

// CDeclaration returns the epochs and the look-ups as C declares them. See [direct.CDeclaration].
func CDeclaration() string {
	var text strings.Builder
	text.WriteString("// The values of a window's and a target's epoch word. osc/epoch.go tells what they mean.\nenum {\n")
	for _, c := range Epochs {
		fmt.Fprintf(&text, "    %s = %d,\n", c.Name, c.Value)
	}
	var l Lookups
	var a Attachment
	fmt.Fprintf(&text, `};

// internal/foreign tells how to read these.
struct attachment {
    uint64_t start, end;
    struct control *const *gate;
    int64_t offset;
    uint64_t key;
};
struct lookups {
    uint64_t version;
    const struct attachment *latest;
};
_Static_assert(offsetof(struct attachment, start) == %d && offsetof(struct attachment, end) == %d &&
               offsetof(struct attachment, gate) == %d && offsetof(struct attachment, offset) == %d && offsetof(struct attachment, key) == %d &&
               offsetof(struct lookups, version) == %d && offsetof(struct lookups, latest) == %d, "the look-ups differ from Go's");
`, unsafe.Offsetof(a.Start), unsafe.Offsetof(a.End), unsafe.Offsetof(a.Gate), unsafe.Offsetof(a.Offset), unsafe.Offsetof(a.Key),
		unsafe.Offsetof(l.Version), unsafe.Offsetof(l.Latest))
	return text.String()
}
