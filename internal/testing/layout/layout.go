// Package layout has the C compiler check Farside's own declarations of a library against the library's headers.
package layout

import (
	"fmt"
	"os/exec"
	"strings"
)

// Facts are constant expressions in C that must all be true.
type Facts []string

// Add adds one.
func (f *Facts) Add(format string, args ...any) { *f = append(*f, fmt.Sprintf(format, args...)) }

// SameMember adds that a member of one struct has the offset and the size of a member of another.
func (f *Facts) SameMember(ourStruct, ours, theirStruct, theirs string) {
	f.Add("offsetof(struct %s, %s) == offsetof(struct %s, %s)", ourStruct, ours, theirStruct, theirs)
	f.Add("sizeof(((struct %s *)0)->%s) == sizeof(((struct %s *)0)->%s)", ourStruct, ours, theirStruct, theirs)
}

// Check returns an error that quotes the facts which are false, given the real #include lines and the text of our header.
func (f *Facts) Check(includes, header string) error {
	source := includes + strings.Replace(header, "#pragma once", "", 1)
	for _, fact := range *f {
		source += fmt.Sprintf("_Static_assert(%s, %[1]q);\n", fact)
	}
	return Compile(source)
}

// Compile checks some C. It finds headers where the compiler does, and so by CPATH first.
func Compile(source string) error {
	cc := exec.Command("cc", "-fsyntax-only", "-x", "c", "-")
	cc.Stdin = strings.NewReader(source)
	if out, err := cc.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}
