// Package lock has the locks that ranks take on each other's memory. They are first come, first
// served, a waiter watches only its own memory, and a wait can be abandoned.
package lock
