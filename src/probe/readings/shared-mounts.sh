# shellcheck shell=sh disable=SC2016
# Arguments: for each mount, the process that was left waiting for it (or 0), and its point.
# Prints each mount's number with `answers`, `hangs PID` or `fails MESSAGE`.
# A stat that hangs may outlive any signal, so it holds none of our pipes, and gets no successor.
ask() {
    case $(cat "/proc/$2/stat") in *"(stat) D"*) echo "$1 hangs $2" && return ;; esac
    pid=$(timeout -s KILL 4 sh -c 'echo $$; exec stat -f -- "$1" >/dev/null' sh "$3")
    case $? in
    0) echo "$1 answers" ;;
    124 | 137) echo "$1 hangs $pid" ;;
    *) echo "$1 fails $(timeout -s KILL 4 stat -f -- "$3" 2>&1 >/dev/null)" ;;
    esac
}
number=0
while [ $# -gt 1 ]; do
    ask "$number" "$1" "$2" 2>/dev/null &
    number=$((number + 1))
    shift 2
done
wait
