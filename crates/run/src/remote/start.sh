# shellcheck shell=sh disable=SC2154
# Finds or receives a fanpipe on a remote host, and becomes the worker.
# start_script.rs sets the variables before it. Exit code 2 means that this host cannot be used.

refuse() {
    printf '%s\n' "$1" >&2
    exit 2
}

is_usable() {
    [ "$("$1" worker --check 2>/dev/null </dev/null)" = "$interface" ]
}

# The login is over. What came before this on stderr is a banner, which explains no failure.
echo "${marker}started"
echo "${marker}started" >&2

case $workdir in
"~" | "~"/*) workdir=$HOME${workdir#"~"} ;;
esac
cd -- "$workdir" >/dev/null 2>&1 || refuse "it has no folder $workdir; see --workdir"

cache=${XDG_CACHE_HOME:-$HOME/.cache}/fanpipe
program=$(command -v fanpipe)
is_usable "$program" || program=$cache/fanpipe-$build

if ! is_usable "$program"; then
    [ "$(uname -sm)" = "$system" ] ||
        refuse "it is $(uname -sm), not $system, and has no $interface; install that there"
    mkdir -p "$cache" || exit 2
    # Another run may be copying too, so a file gets its name only when it is whole.
    partial=$program.$unique
    trap 'rm -f "$partial"' EXIT
    trap 'exit 1' HUP PIPE TERM
    echo "${marker}copy"
    head -c "$size" >"$partial" || exit 2
    [ "$(wc -c <"$partial")" -eq "$size" ] || exit 1
    chmod 700 "$partial" && "$partial" worker --check >/dev/null </dev/null && mv -f "$partial" "$program" || exit 2
fi

echo "${marker}config"
exec "$program" worker
