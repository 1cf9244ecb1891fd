// Package fi is a thin binding to the part of libfabric that one reliable datagram endpoint needs.
//
// It declares the library's binary interface itself, in abi.h, and finds the library with dlopen.
// tests/ofi checks those declarations against the real headers. Without cgo nothing can be opened.
//
// A provider keeps addresses beyond a call, so they cross as integers, and the caller keeps
// the memory alive. C retains no Go pointer.
package fi
