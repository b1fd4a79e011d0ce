# shellcheck shell=sh
# $from and $to are SHA-256 hashes, or "none" for no file. The new text is on standard input.
path=$1 from=$2 to=$3
writing
if [ -L "$path" ]; then
    path=$(readlink -f "$path") || fail "$1 is a link that leads nowhere"
fi
folder=${path%/*}/ name=${path##*/}

digest() {
    [ -e "$1" ] || { echo none; return; }
    sum=$(sha256sum <"$1") && echo "${sum%% *}"
}
recheck() {
    found=$(digest "$path") || exit 1
    [ "$found" = "$from" ] || moved 'other text'
}
# What the new file must keep: owner, mode, SELinux label and ACL.
attributes() {
    stat -c '%u:%g %a' "$1"
    stat -c %C "$1" 2>/dev/null
    getfacl -cnp "$1" 2>/dev/null
}

[ ! -e "$path" ] || [ -f "$path" ] || fail "$path is not a regular file"
recheck
umask 022
mkdir -p "$folder" || exit 1
# NFS, Lustre, GPFS, Ceph, BeeGFS, CIFS, SMB2, PanFS, AFS, GFS2, OCFS2, Weka, OrangeFS, 9p.
case $(stat -f -c %t "$folder") in
6969 | bd00bd0 | 47504653 | c36400 | 19830326 | *ff534d42 | *fe534d42 | *aad7aaea | 5346414f | 1161970 | 7461636f | \
    18031977 | 20030528 | 1021997)
    fail "$path is on a shared filesystem; change it once, at its source" ;;
esac
for guarded in "$path" "$folder"; do
    flags=$(lsattr -d "$guarded" 2>/dev/null)
    case ${flags%% *} in
    *[ia]*) fail "$guarded is immutable or append-only (chattr), and Kilter never clears that" ;;
    esac
done
if [ "$from" != none ] && [ "$(stat -c %h "$path")" -gt 1 ]; then
    fail "$path has other hard links, which replacing it would break"
fi
# A power cut can leave a copy behind. Its name tells whether its writer still lives.
for left in "$folder.$name".kilter-*-??????; do
    writer=${left%-*}
    [ -d "/proc/${writer##*-}" ] || rm -f "$left"
done
if [ "$to" = none ]; then
    rm -f "$path" || exit 1
    finish
fi

copy=$(mktemp "$folder.$name.kilter-$$-XXXXXX") || exit 1
mode=644
if [ "$from" != none ]; then
    mode=$(stat -c %a "$path") && cp -a "$path" "$copy" && chmod u+w "$copy" || exit 1
fi
said=$(dd of="$copy" bs=65536 conv=fsync 2>&1) || fail "$said"
[ "$(digest "$copy")" = "$to" ] || fail 'the new text did not arrive whole'
chmod "$mode" "$copy" || exit 1
if [ "$from" != none ] && [ "$(attributes "$copy")" != "$(attributes "$path")" ]; then
    # BusyBox's cp carries over neither label nor ACL.
    chcon "$(stat -c %C "$path" 2>/dev/null)" "$copy" 2>/dev/null
    getfacl -cnp "$path" 2>/dev/null | setfacl --set-file=- "$copy" 2>/dev/null
    [ "$(attributes "$copy")" = "$(attributes "$path")" ] ||
        fail "the owner, mode, ACL or label of $path could not be kept"
fi
recheck
mv -f "$copy" "$path" || exit 1
[ "$from" != none ] || restorecon "$path" 2>/dev/null
# An old sync ignores its argument, and would wait for every dead mount.
case $(sync --help 2>&1) in *FILE*) sync "$folder" ;; esac
finish
