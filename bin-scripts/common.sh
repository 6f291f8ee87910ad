# shellcheck shell=bash
# Shared by the scripts in this folder. Keep to what bash 3.2 has, because macOS ships that.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Puts the tools on PATH: those in $FANPIPE_BIN, or else a fresh build of this checkout.
use_tools() {
    if [[ -z ${FANPIPE_BIN:-} ]]; then
        cargo build --release --locked --manifest-path "$root/Cargo.toml" --bins
        FANPIPE_BIN=${CARGO_TARGET_DIR:-$root/target}/release
    fi
    PATH=$(cd "$FANPIPE_BIN" && pwd):$PATH
}

# The same, but tools that are on PATH already will do.
use_installed_tools() {
    if [[ -n ${FANPIPE_BIN:-} ]] || ! command -v fanpipe-consumer >/dev/null; then
        use_tools
    fi
}

# Signals this script's background processes, and waits for them.
stop_children() {
    local child
    for child in $(jobs -p); do kill "$child" 2>/dev/null || true; done
    wait
}
