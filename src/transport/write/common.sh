# shellcheck shell=sh
# Begins every script. Data comes only as arguments or on standard input.
# The first argument is the folder for the lock.
PATH=${PATH:+$PATH:}/usr/sbin:/usr/bin:/sbin:/bin
export PATH LC_ALL=C
# A connection that drops must not end a write halfway.
trap '' HUP PIPE
finish() { echo kilter-done; exit 0; }
moved() { printf 'kilter-moved %s\n' "$1"; exit 3; }
fail() { printf '%s\n' "$1" >&2; exit 1; }
lock=$1/kilter.lock
[ -w "$1" ] || lock=/tmp/kilter-$(id -u).lock
shift
# A process's number and start time, which no later process shares.
identity() { cut -d ' ' -f 1,22 "/proc/$1/stat" 2>/dev/null; }
# A write may outlive the Kilter that sent it, and whoever locks the node next must wait for it.
writing() {
    trap 'rm -f "$lock.writer" ${copy:+"$copy"}' EXIT
    trap 'exit 1' INT TERM
    copy=
    { identity $$ >"$lock.writer"; } 2>/dev/null
}
