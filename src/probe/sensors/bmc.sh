# shellcheck shell=sh disable=SC2059
# JOB RECORDS IPMITOOL...: prints the BMC's sensor list in hex (JOB is "list"), or reads the
# sensors in RECORDS, a printf format. ipmitool takes such a list only in a regular file.
job=$1 records=$2
shift 2
folder=$(mktemp -d /dev/shm/kilter.XXXXXX 2>/dev/null || mktemp -d) || exit
# The end of the pipe has a session of its own, so it cleans up even after a kill.
{
    printf "$records" >"$folder/sdr"
    if [ "$job" = list ]; then
        "$@" sdr dump "$folder/sdr" >/dev/null && od -An -v -tx1 "$folder/sdr"
    else
        "$@" -S "$folder/sdr" sdr list
    fi
} | $(command -v setsid) sh -c "cat; rm -r -- \"\$0\"" "$folder"
