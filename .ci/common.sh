# shellcheck shell=bash
# Shared by the steps of .ci/run, so that a step behaves the same when it is run alone.

# shellcheck source=bin-scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../bin-scripts/common.sh"
cd "$root" || exit

# Nothing here is compiled twice, so incremental compilation would only cost time.
export CARGO_INCREMENTAL=0
# Builds that have a target folder of their own still share what they compile on the way.
export CARGO_TARGET_DIR=$root/target CARGO_BUILD_BUILD_DIR=$root/target
# By default cargo gives build scripts other debug settings in a check than in a build, and so
# compiles libzmq once for each.
export CARGO_PROFILE_DEV_BUILD_OVERRIDE_DEBUG=line-tables-only

use_python_packages() {
    [[ -x target/venv/bin/pip ]] || python3 -m venv target/venv
    PATH=$root/target/venv/bin:$PATH
    pip install -q -r .ci/requirements.txt
}

# They go beside the tests that import them, because that is where Node looks.
use_node_packages() {
    npm install --prefix tests/peers --no-package-lock --no-audit --no-fund
    PATH=$root/tests/peers/node_modules/.bin:$PATH
}

# Puts the programs of a Debian package on PATH. It is only unpacked, because installing it would
# start a service.
use_debian_package() {
    local folder=$root/target/$1
    if [[ ! -f $folder/unpacked ]]; then
        mkdir -p "$folder"
        (cd "$folder" && apt-get download -qq "$1" && dpkg-deb -x "$1"_*.deb . && rm ./*.deb && touch unpacked)
    fi
    PATH=$folder/usr/bin:$folder/usr/sbin:$PATH
}

require_micromamba() {
    command -v micromamba >/dev/null || {
        echo "Install micromamba first: it fetches some linters, geckodriver and Rust for macOS." >&2
        exit 2
    }
}

# Puts programs from conda-forge on PATH: use_conda_packages FOLDER NAME=VERSION...
use_conda_packages() {
    local folder=$root/target/$1
    shift
    if [[ ! -f $folder/installed || $(<"$folder/installed") != "$*" ]]; then
        require_micromamba
        rm -rf "$folder"
        micromamba create -q -y -p "$folder" -c conda-forge "$@"
        echo "$*" >"$folder/installed"
    fi
    PATH=$folder/bin:$PATH
}

use_linters() {
    use_conda_packages linters actionlint=1.7.12 cargo-deny=0.19.0 shellcheck=0.11.0 typos=1.47.0
    use_python_packages
    use_node_packages
}

use_peers() {
    use_conda_packages geckodriver geckodriver=0.37.1
    use_python_packages
    use_node_packages
    use_debian_package nginx
    # The package in conda-forge lacks promtool.
    use_debian_package prometheus
}

# Runs a cargo command on the peers that are written in Rust, in the folder where their tests look.
cargo_for_rust_peers() {
    CARGO_TARGET_DIR=$root/target/rust-peers CARGO_BUILD_BUILD_DIR=$root/target/rust-peers \
        cargo "$1" --locked --manifest-path tests/peers/rust/Cargo.toml "${@:2}"
}
