# shellcheck shell=sh disable=SC2154
# k_exec BYTES AS_ROOT PROGRAM...: replies with the first BYTES of each of the program's outputs.
# The rest is read and dropped, so that the cap never cuts the program itself short.
k_first() { head -c "$k_most"; cat >/dev/null; }
k_exec() {
    k_most=$1 k_sudo=$2
    shift 2
    [ -z "$k_sudo" ] || [ "$(id -u)" = 0 ] || set -- sudo -n -- "$@"
    k_err=$({
        k_status=$({ { (exec "$@" 2>&4 3>&- 4>&- 5>&-); echo $? >&5; } | k_first >&3; } 5>&1)
        printf %s "$k_mark$k_status" >&3
    } 4>&1 | k_first; echo .)
    printf %s "$k_mark${k_err%.}$k_mark"
    exit
}
