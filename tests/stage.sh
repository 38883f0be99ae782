# shellcheck shell=bash
# Gathers what a test host needs in the folder $stage. Sourced by tests/run and benches/run.

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Not in /tmp, which may be a filesystem with no ID-mapped mounts.
scratch=$(mktemp --directory /var/tmp/seat-stage.XXXXXX)
trap 'as_root rm -rf --one-file-system "$scratch"' EXIT
stage=$scratch/build

# stage_build TARGET CARGO ARGUMENT...: stages seat, the units, and the executable of TARGET.
stage_build() {
    local name built
    built=$(cargo "${@:2}" --locked --features host-tests --message-format json-render-diagnostics)
    for name in seat "$1"; do
        install -D "$(grep "\"name\":\"$name\"" <<< "$built" | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')" "$stage/$name"
    done
    cp --recursive units "$stage"
    chmod --recursive a+rX "$stage"
}
