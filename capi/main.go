// Capi is libfarside.so, the OpenSHMEM 1.6 interface for C and C++. The farside command builds it: see farside cc.
//
// The public routines are written in C. They check their arguments and run the direct path themselves, and call the
// farside_go_ functions here, which are a thin layer over package shmem, for everything else. runtime.c tells how
// Go's runtime comes into the program's process.
package main

// #cgo CFLAGS: -std=gnu11 -O2 -g0 -Wall -fno-stack-protector -fno-strict-aliasing -fopenmp-simd
// #cgo LDFLAGS: -ldl -Wl,--wrap=_cgo_wait_runtime_init_done -Wl,--wrap=pthread_create -Wl,--wrap=pthread_attr_init
import "C"

import "embed"

//go:generate go run ./internal/cgen

// Embedding the headers and the linker script is what makes the build cache notice a change in them.
//
//go:embed include generated runtime.ld mpi/bridge.h mpi/direct_bridge.h checked/hooks.h
var _ embed.FS

func main() {}
