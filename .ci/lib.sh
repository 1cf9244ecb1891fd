# shellcheck shell=bash
# What .ci/run and every rig start with. A rig is a Bash script in .ci/rigs:
#
#	#!/bin/bash
#	# What it tests.
#	. "$(dirname "$0")/../lib.sh"
#	needs gcc iproute2 conda:mpich=5
#	rig_test NAME -run Pattern ./package
#
# Sourcing this reads the script's one argument, --full or none, and enters the top of the checkout.
set -euo pipefail

fail() {
	echo "${0##*/}: $*" >&2
	exit 1
}

case $* in
"") form=short ;;
--full) form=full ;;
*) echo "usage: $0 [--full]" >&2 && exit 2 ;;
esac
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=.ci/install.sh
. .ci/install.sh

# full succeeds in the long form.
full() { [[ $form == full ]]; }

# pick SHORT LONG prints the one that suits the form.
pick() { if full; then echo "$2"; else echo "$1"; fi; }

# rig_test RIGS ARGUMENT... runs go test, and promises it those rigs. The short form sets -short.
rig_test() {
	FARSIDE_TEST_RIGS=$1 go test -count=1 -timeout 10m -short="$(pick true false)" "${@:2}"
}

# packages ARRAY DIRECTORY... fills the array with the packages in and below each directory. One that is not there has none.
packages() {
	local module found
	module=$(go list -m)
	found=$(go list ./... | grep -E "^$module/($(IFS='|' && echo "${*:2}"))(/|$)")
	mapfile -t "$1" <<<"$found"
}

# The directories of the library: what runs inside a user's ranks, from the public packages down to the engine.
# shellcheck disable=SC2034
library=(atomics memhooks osc pgas shmem wpool internal/{apply,auth,coll,engine,lock})

# compile_tests [FLAG...] PACKAGE... fills Go's cache with all that their tests need, and links nothing.
compile_tests() { go list -export -deps -test "$@" >/dev/null; }

# compile_c_library does the same for the C library, with the flags with which the farside command builds it.
compile_c_library() {
	CC=cc CXX=c++ go list -export -deps -buildmode=c-shared -trimpath ./capi >/dev/null
	rm -f .h # Go writes the header of a library that has no name here
}

# prebuild COMMAND... names the compiling that a rig's own build flags will cost. Run by itself, a rig skips it.
# .ci/run first runs each rig that has a line starting with "prebuild " only as far as that line,
# on CPU time that earlier tests leave idle. So nothing above that line may run a test.
prebuild() {
	[[ ${FARSIDE_CI_PREBUILD-} ]] || return 0
	"$@"
	exit
}

# needs_if_full PACKAGE... is needs for the long form alone.
needs_if_full() { if full; then needs "$@"; fi; }

needs_root() { ((EUID == 0)) || fail "this needs root"; }

# isolated COMMAND... runs a command in a network namespace that has only loopback. It needs root and iproute2.
isolated() {
	# shellcheck disable=SC2016
	unshare --net --uts sh -c 'hostname localhost && ip link set lo up && exec "$@"' sh "$@"
}

# A directory that goes when the script ends.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
