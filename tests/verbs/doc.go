// Package verbs tests whole jobs over the verbs transport, and holds the rig that boots
// a guest with Soft-RoCE for them. tests/verbs/run is the way in.
package verbs
