// Package seams tests that a transport and an observer can be added to the engine from outside it.
package seams
