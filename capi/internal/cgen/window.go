package main

import (
	"fmt"
	"strings"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/foreign"
	"github.com/farside/farside/internal/lock"
	_ "github.com/farside/farside/osc" // which gives package foreign its epochs
)

// window returns the layouts and numbers that the MPI layer's direct path shares with osc.
func window() string {
	return strings.Join([]string{
		"#pragma once\n\n#include \"watch.h\"\n",
		fmt.Sprintf("// The bytes of the largest element.\nenum { MAX_ELEMENT = %d };\n", apply.MaxSize),
		apply.CDeclaration(), direct.CControlDeclaration(), lock.CDeclaration(), foreign.CDeclaration(),
	}, "\n")
}
