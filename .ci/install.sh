# shellcheck shell=bash
# Installs what the rigs need. The script that sources this defines fail.

conda_root=/opt/farside-ci

# needs PACKAGE... installs whichever are missing. A plain name is Debian's.
# conda:NAME[=VERSION][,NAME[=VERSION]...] is one conda-forge environment, in /opt/farside-ci/ under its first NAME.
#
# .ci/run reads the lines of .ci/rigs/* that start with "needs ", and installs them all together,
# so such a line holds only literal names. An indented one installs when the rig reaches it.
needs() {
	local package debian=()
	for package; do
		[[ $package == conda:* ]] || debian+=("$package")
	done
	install_debian "${debian[@]}"
	for package; do
		[[ $package != conda:* ]] || install_conda "${package#conda:}"
	done
}

install_debian() {
	local package missing=()
	(($#)) || return 0
	command -v dpkg-query >/dev/null || fail "this needs Debian, for these packages: $*"
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	((EUID == 0)) || fail "install these first: sudo apt-get install ${missing[*]}"
	echo "installing from Debian: ${missing[*]}"
	quietly apt-get update
	DEBIAN_FRONTEND=noninteractive quietly apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
}

install_conda() {
	local specs prefix=$conda_root/${1%%[=,]*}
	IFS=, read -ra specs <<<"$1"
	has_conda "$prefix" "${specs[@]}" && return
	command -v micromamba >/dev/null ||
		fail "micromamba is needed, to install ${specs[*]} from conda-forge: put it on the PATH, and run this again"
	echo "installing from conda-forge, in $prefix: ${specs[*]}"
	quietly micromamba create -y -p "$prefix" --override-channels -c conda-forge "${specs[@]}"
}

# has_conda PREFIX NAME[=VERSION]... looks for each package's record, which is written after its files.
has_conda() {
	local spec record
	for spec in "${@:2}"; do
		[[ $spec == *=* ]] && record="${spec/=/-}[.-]*" || record="$spec-[0-9]*"
		compgen -G "$1/conda-meta/$record.json" >/dev/null || return
	done
}

# quietly COMMAND... shows the command's output only if it fails, and then ends the script.
quietly() {
	local output
	output=$("$@" 2>&1 </dev/null) || fail "$* failed:"$'\n'"$output"
}
