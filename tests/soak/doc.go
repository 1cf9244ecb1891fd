// Package soak runs a seeded mixture of everything, and breaks it at random moments.
// It is short by default. FARSIDE_TEST_RIGS=soak makes it long, and FARSIDE_TEST_SEED changes the seed.
// The tests named TestNetwork need .ci/rigs/network: they run jobs across network namespaces, and disturb them
// in ways that must only delay.
package soak
