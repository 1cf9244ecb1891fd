// Package numpy tests that NumPy reads the arrays that pgas saves, and that pgas loads those that NumPy writes.
package numpy
