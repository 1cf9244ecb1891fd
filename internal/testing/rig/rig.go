// Package rig makes skips accountable. A rig is anything beyond Go that a test needs.
// FARSIDE_TEST_RIGS lists, with commas, the rigs that must be present.
package rig

import (
	"os"
	"slices"
	"strings"
	"testing"
)

const variable = "FARSIDE_TEST_RIGS"

// Requested reports whether this run promised the rig.
func Requested(name string) bool {
	return slices.Contains(strings.Split(os.Getenv(variable), ","), name)
}

// Need ends the test if missing is not nil: as a failure if the rig was promised, else as a skip.
func Need(t testing.TB, name string, missing error) {
	t.Helper()
	switch {
	case missing == nil:
	case Requested(name):
		t.Fatalf("the %s rig is missing: %v", name, missing)
	default:
		t.Skipf("needs the %s rig: %v", name, missing)
	}
}

// OnRequest skips a slow or intrusive test unless its rig was asked for.
func OnRequest(t testing.TB, name string) {
	t.Helper()
	if !Requested(name) {
		t.Skipf("needs the %s rig: set %s=%s, or run .ci/rigs/%s", name, variable, name, name)
	}
}
