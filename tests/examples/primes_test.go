package examples

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// With 2 and 5, these are the 9592 primes below 100,000.
func TestPrimesPrintsWhatTheTutorialSays(t *testing.T) {
	require.Equal(t, "[2387 2402 2411 2390]\n", example(4, "primes").output(t))
}
