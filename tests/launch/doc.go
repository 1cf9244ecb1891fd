// Package launch tests the farside command and the other launchers from outside, with real processes.
package launch
