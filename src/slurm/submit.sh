# shellcheck shell=sh
# Usage: USER SBATCH OPTION... <SCRIPT
# Submits as that user, and with none of the admin's environment, which a job would inherit.
user=$1
sbatch=$(command -v "$2") || exit 127
shift 2
fail() { echo "$1" >&2; exit 1; }
uid=$(id -u -- "$user" 2>/dev/null) || fail "there is no user $user"
[ "$uid" != 0 ] || [ "$user" = root ] || fail "$user is root by another name; name root if you mean it"
home=$(getent passwd "$user" | cut -d: -f6)
cd / || exit

# Slurm accepts some requests that can never start, and only a trial, not held, shows it up.
# One shell does both, since becoming the user takes as long as sbatch does.
# shellcheck disable=SC2016 # expanded by the user's shell, which alone may be let into the home
submit='cd "$HOME" 2>/dev/null
try() {
    for option; do
        shift
        case $option in --hold | --dependency=*) ;; *) set -- "$@" "$option" ;; esac
    done
    "$0" --test-only "$@"
}
script=$(cat)
said=$(printf "%s\n" "$script" | try "$@" 2>&1) || { echo "$said" >&2; exit 1; }
printf "%s\n" "$script" | "$0" "$@"'

set -- env -i HOME="$home" USER="$user" LOGNAME="$user" \
    PATH="${sbatch%/*}:/usr/local/bin:/usr/bin:/bin" \
    ${SLURM_CONF:+"SLURM_CONF=$SLURM_CONF"} \
    ${SLURM_CONF_SERVER:+"SLURM_CONF_SERVER=$SLURM_CONF_SERVER"} \
    sh -c "$submit" "$sbatch" "$@"
case $(id -u) in
"$uid") exec "$@" ;;
0) PATH=$PATH:/usr/sbin:/sbin; exec runuser -u "$user" -- "$@" ;;
*) exec sudo -n -u "$user" -- "$@" ;;
esac
