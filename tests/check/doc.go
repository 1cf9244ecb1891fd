// Package check tests the race checker on C programs, through the farside command, and the setting debug.delay.
package check
