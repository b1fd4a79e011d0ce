# shellcheck shell=sh
# Begins every script. Data comes only as arguments or on standard input.
PATH=${PATH:+$PATH:}/usr/sbin:/usr/bin:/sbin:/bin
export PATH LC_ALL=C
# A connection that drops must not end a write halfway.
trap '' HUP PIPE
finish() { echo kilter-done; exit 0; }
moved() { printf 'kilter-moved %s\n' "$1"; exit 3; }
fail() { printf '%s\n' "$1" >&2; exit 1; }
