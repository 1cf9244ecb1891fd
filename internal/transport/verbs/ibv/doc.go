// Package ibv is a thin binding to the part of libibverbs that reliable connections need.
//
// It declares the library's binary interface itself, in abi.h, and finds the library with dlopen.
// tests/verbs checks those declarations against the real header. Without cgo the package is empty.
//
// A device keeps addresses beyond a call, so they cross as integers, and the caller keeps
// the memory pinned. C retains no Go pointer.
package ibv
