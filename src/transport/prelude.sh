# shellcheck shell=sh disable=SC2154
# What a shell learns before its first request. k_mark is set just before.
# Each job's reply is: output, mark, status, mark, errors, mark.
exec 2>/dev/null 3>&1
LC_ALL=C PATH=$PATH:/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin
export LC_ALL PATH

k_end() { printf %s "$k_mark$1$k_mark$2$k_mark"; }

# The names that a pattern gave.
k_list() { printf '%s\0' "$@"; k_end 0; }

# A tool of ours, whose errors are few: one process.
k_tool() { k_err=$(exec "$@" 2>&1 >&3 3>&- </dev/null); k_end $? "$k_err"; }

# Any program: tail bounds what the shell must hold.
k_run() {
    k_err=$({ (exec "$@" 2>&1 >&3 3>&-); printf %s "$k_mark$?" >&3; } | tail -c 65536)
    printf %s "$k_mark$k_err$k_mark"
}

# Where a path leads. Builtins do for all but a link to a file, or a folder that is shut to us.
k_path() {
    if [ -d "$1" ] && cd -P "$1"; then
        printf '%s\n%s' "$PWD" "${k_mark}0$k_mark$k_mark"
    elif [ -e "$1" ] && [ ! -L "$1" ] && cd -P "${1%/*}/"; then
        printf '%s\n%s' "${PWD%/}/${1##*/}" "${k_mark}0$k_mark$k_mark"
    elif [ -e "$1" ]; then
        k_tool readlink -f -- "$1"
    elif [ -x "${1%/*}/" ]; then
        k_end 1 ': No such file or directory'
    else
        k_tool ls -dL -- "$1"
    fi
    cd / || :
}

# k_write LENGTH AS_ROOT PROGRAM...: takes the program's input as a printf format, and starts it
# only once all of that is here. A shell may read ahead, so the input is sent when we ask for it.
k_write() {
    k_length=$1 k_sudo=$2
    shift 2
    [ -z "$k_sudo" ] || [ "$(id -u)" = 0 ] || set -- sudo -n -- "$@"
    k_end 0
    k_input=$(head -c "$k_length")
    [ "${#k_input}" = "$k_length" ] || exit
    # shellcheck disable=SC2059
    printf "$k_input" | k_run "$@"
    k_input=
}
