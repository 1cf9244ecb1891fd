// Package reusable lets a transport ask a memhooks cache something that is no part of that package's public interface.
package reusable

// In reports whether the registration of b in a *memhooks.Cache would outlast its lease. If not, copying a small b
// may cost less than registering it. Package memhooks sets it as it is initialized.
var In func(cache any, b []byte) bool
