
# After `get`, a word that is no option nor an option's value is a key.
_kilter_keys() {
    local key word=${COMP_WORDS[COMP_CWORD]#[\'\"]} before=${COMP_WORDS[COMP_CWORD - 1]}
    case $before in --json | --demo | --local | --read-only | --keys) before= ;; esac
    if [[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " != *" get "* || $word == -* || $before == -* ]]; then
        _kilter "$@"
        return
    fi
    COMPREPLY=()
    while IFS= read -r key; do
        [[ ${COMP_WORDS[COMP_CWORD]} == [\'\"]* ]] || printf -v key %q "$key"
        COMPREPLY+=("$key")
    done < <("${COMP_WORDS[0]}" get --keys -- "${word//\\/}" 2>/dev/null)
    [[ ${COMPREPLY[0]-} != */ ]] || compopt -o nospace 2>/dev/null
    return 0
}
