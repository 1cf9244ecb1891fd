// Package ofi tests whole jobs over libfabric, on the provider that FI_PROVIDER names. .ci/rigs/ofi runs it.
package ofi
