# shellcheck shell=sh
path=$1 from=$2 to=$3
writing
[ -e "$path" ] || moved 'no such file'
[ -f "$path" ] || fail "$path is not a regular file"
shown=$(cat "$path") || exit 1
set -f
found=
for word in $shown; do
    case $word in
    \[*\]) found=${word#?}; found=${found%?}; break ;;
    *) found=${found:+$found }$word ;;
    esac
done
[ "$found" = "$from" ] || moved "$found"
# The program gives the kernel's reason for a refusal; dash's builtin says only "I/O error".
env printf '%s\n' "$to" >"$path" || exit 1
finish
