# shellcheck shell=sh
# supervise SECONDS COMMAND: runs the command in a process group of its own, and ends that group
# when a line comes on standard input. A lost connection ends nothing, so the deadline is kept here too.
exec 4<&0
clock() { read -r now _ </proc/uptime; now=${now%.*}; }
clock
due=$((now + $1 + 2))
setsid timeout -k 2 "$1" "${SHELL:-/bin/sh}" -c "$2" </dev/null 4<&- &
job=$!
{ read -r _ && { kill -TERM "-$job"; sleep 2; kill -KILL "-$job"; }; } <&4 >/dev/null 2>&1 &
exec 2>/dev/null
wait "$job"
status=$?
case $status in 124 | 137 | 143)
    # No reply goes out while any of the group lives. `kill -0` would miss those of other users.
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        cat /proc/[0-9]*/stat | grep -q ") [^Z] [0-9]* $job " || break
        # The command may have chosen this status itself, and left a daemon on purpose.
        clock
        [ "$now" -lt "$due" ] || kill -KILL "-$job"
        sleep 1
    done
    ;;
esac
exit "$status"
