package symbols

import (
	"debug/elf"
	"testing"

	"github.com/stretchr/testify/assert"
)

// tests/check has the cases that need a compiler.

func TestSymbols(t *testing.T) {
	o := &Object{name: "app", symbols: []elf.Symbol{
		{Name: "count.3", Value: 16, Size: 8}, {Name: "_ZL5table", Value: 24, Size: 8}, {Name: "step.constprop.0", Value: 64, Size: 32},
	}}
	for addr, want := range map[uint64]string{0: "", 15: "", 16: "count", 23: "count", 24: "table", 32: "", 95: "step", 96: ""} {
		name, _ := o.Symbol(addr)
		assert.Equal(t, want, name, "at %d", addr)
	}
	assert.Equal(t, "step+0x10 in app", o.Line(80))
}

func TestAFileThatIsNoObject(t *testing.T) {
	assert.Equal(t, "0x10 in app", Read("symbols.go", "app").Line(16))
}
