// Package examples runs the example programs through the launcher, and checks what they print.
package examples
