// Package soak runs a seeded mixture of everything, and breaks it at random moments.
// It is short by default. FARSIDE_TEST_RIGS=soak makes it long, and FARSIDE_TEST_SEED changes the seed.
package soak
