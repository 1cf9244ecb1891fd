// Package capi tests the C interface, by building the programs in testdata with the farside command and running them.
package capi
