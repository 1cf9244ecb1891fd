// Package house tests the shape of the module: its layers, its public interface and its installation.
package house
