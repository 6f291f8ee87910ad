# shellcheck shell=sh disable=SC2154
# Finds or receives a fanpipe on a remote host, and becomes the worker.
# start_script.rs sets the variables before it. Exit code 2 means that this host cannot be used.
# The variables have a prefix, because setting one that the user exports would change it for the jobs.

refuse() {
    printf '%s\n' "$1" >&2
    exit 2
}

is_usable() {
    [ "$("$1" worker --check 2>/dev/null </dev/null)" = "$fp_interface" ]
}

# It is set here only if --ssh names a program that passes on its own environment.
unset FANPIPE_ASKPASS

# The login is over. What came before this on stderr is a banner, which explains no failure.
echo "${fp_marker}started"
echo "${fp_marker}started" >&2

case $fp_workdir in
"~" | "~"/*) fp_workdir=$HOME${fp_workdir#"~"} ;;
esac
cd -- "$fp_workdir" >/dev/null 2>&1 || refuse "it has no folder $fp_workdir; see --workdir"

fp_cache=${XDG_CACHE_HOME:-$HOME/.cache}/fanpipe
fp_program=$(command -v fanpipe)
is_usable "$fp_program" || fp_program=$fp_cache/fanpipe-$fp_build

if ! is_usable "$fp_program"; then
    [ "$(uname -sm)" = "$fp_system" ] ||
        refuse "it is $(uname -sm), not $fp_system, and has no $fp_interface; install that there"
    mkdir -p "$fp_cache" || exit 2
    # Another run may be copying too, so a file gets its name only when it is whole.
    fp_partial=$fp_program.$fp_unique
    trap 'rm -f "$fp_partial"' EXIT
    trap 'exit 1' HUP PIPE TERM
    echo "${fp_marker}copy"
    head -c "$fp_size" >"$fp_partial" || exit 2
    [ "$(wc -c <"$fp_partial")" -eq "$fp_size" ] || exit 1
    chmod 700 "$fp_partial" && "$fp_partial" worker --check >/dev/null </dev/null && mv -f "$fp_partial" "$fp_program" || exit 2
fi

# Remove the copies that have not been used for a month. Not every disk records reads, hence the touch.
touch -c "$fp_cache/fanpipe-$fp_build" 2>/dev/null
find "$fp_cache"/fanpipe-[0-9]* -prune -type f -mtime +30 -atime +30 -exec rm -f {} + 2>/dev/null

echo "${fp_marker}config"
exec "$fp_program" worker
