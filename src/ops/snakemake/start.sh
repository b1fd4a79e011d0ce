# shellcheck shell=sh
# Usage: DIRECTORY SNAKEMAKE PYTHON-SCRIPT ARGUMENT...
# Runs the script with the Python in which that Snakemake is installed.
cd "$1" || exit
program=$(command -v -- "$2") || { echo "$2 is not on the PATH of $USER" >&2; exit 127; }
script=$3
shift 3
read -r first <"$program"
case $first in
'#!'*python*) python=${first#??} ;;
*)
    beside=$(dirname "$(readlink -f "$program")")/python3
    [ -x "$beside" ] || beside=python3
    exec "$beside" -c "$script" "$program" "$@"
    ;;
esac
# shellcheck disable=SC2086 # a first line may have an argument, as in /usr/bin/env python3
exec $python -c "$script" "$program" "$@"
