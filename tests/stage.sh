# shellcheck shell=bash
# Gathers what a test host needs in the folder $stage. Sourced by tests/run and benches/run.

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need COMMAND:PACKAGE...: installs the packages of the commands that are missing.
need() {
    local tool missing=()
    for tool; do command -v "${tool%:*}" > /dev/null || missing+=("${tool#*:}"); done
    ((${#missing[@]})) || return 0
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}"
}

# Not in /tmp, which may be a filesystem with no ID-mapped mounts.
scratch=$(mktemp --directory /var/tmp/seat-stage.XXXXXX)
trap 'as_root rm -rf --one-file-system "$scratch"' EXIT
stage=$scratch/build

# stage_build TARGET CARGO ARGUMENT...: stages seat, seatctl, and the executable of TARGET.
stage_build() {
    local name built
    built=$(cargo "${@:2}" --locked --features host-tests --message-format json-render-diagnostics)
    for name in seat "$1"; do
        install -D "$(grep "\"name\":\"$name\"" <<< "$built" | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')" \
            "$stage/$name"
    done
    ln --symbolic --force seat "$stage/seatctl"
}
