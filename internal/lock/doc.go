// Package lock has the locks that ranks take on each other's memory: [Mutexes] for shmem and atomics,
// and [RWSet] for windows. They are first come, first served, a waiter watches only its own memory,
// and a wait can be abandoned. Each protocol is told at its type.
//
// The one Go mutex here, Mutexes.mu, is never held across a wait. The engine takes it under its table
// of reporters, and only [engine.Pool.Notify] is called under it.
package lock
