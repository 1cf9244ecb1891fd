//go:build !cgo

package fakeverbs

import "testing"

// Install skips the test, since the verbs transport needs cgo.
func Install(t testing.TB, _ Host) { t.Skip("verbs needs cgo") }

// StandIn skips the test too.
func StandIn(t testing.TB) { Install(t, Host{}) }
