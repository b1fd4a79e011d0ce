# shellcheck shell=sh disable=SC2154
# The lock is a symbolic link, made or refused in one call, that reads "EXPIRY TOKEN HOLDER".
# With no holder, it is given back, and the remaining arguments are the run's files.
token=$1 holder=$2 seconds=$3
shift 3
now=$(date +%s)
ours="$((now + ${seconds:-0})) $token $holder"
settle() {
    waited=0
    while writer=$(cat "$lock.writer" 2>/dev/null) && [ -n "$writer" ] && [ "$(identity "${writer% *}")" = "$writer" ]; do
        waited=$((waited + 1))
        [ "$waited" -le 60 ] || fail 'an earlier write has not ended; look for a hung disk'
        sleep 1
    done
}
# Removes what a write that was cut off left behind.
tidy() {
    settle
    for path; do
        [ ! -L "$path" ] || path=$(readlink -f "$path") || continue
        rm -f "${path%/*}/.${path##*/}".kilter-*-??????
    done
    rm -f "$lock.writer"
}

if [ ! -L "$lock" ]; then
    [ -n "$holder" ] || { tidy "$@"; finish; }
    said=$(ln -sn "$ours" "$lock" 2>&1) && finish
    [ -L "$lock" ] || fail "$said"
fi
held=$(readlink "$lock")
expiry=${held%% *} rest=${held#* }
case $expiry in '' | *[!0-9]*) expiry=0 ;; esac
if [ -z "$holder" ]; then
    [ "${rest%% *}" = "$token" ] || finish
    tidy "$@"
    rm -f "$lock" || exit 1
    finish
fi
# A lock that outlasts a whole term was taken before the clock was set back.
if [ "${rest%% *}" != "$token" ] && [ "$expiry" -gt "$now" ] && [ "$expiry" -le $((now + 2 * seconds)) ]; then
    moved "${rest#* }"
fi
settle
# Of all who find the lock theirs to take, only one can make this link.
claim=$lock.$expiry.$((now / 60))
said=$(ln -sn "$ours" "$claim" 2>&1) || { [ -L "$claim" ] && moved 'another run'; } || fail "$said"
if [ "$(readlink "$lock")" != "$held" ]; then
    rm -f "$claim"
    moved 'another run'
fi
mv -f "$claim" "$lock" || exit 1
finish
