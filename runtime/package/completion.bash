# Completion for tune. It reads the command's own help, so the two always agree.
# shellcheck shell=bash

_tune() {
    local typed=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} named=() word choices
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ $word != -* ]] || break
        named+=("$word")
    done
    _tune_help() { "${COMP_WORDS[0]}" "$@" --help 2>/dev/null; }
    local ops
    ops=$(_tune_help | sed -n '/^OP is/,/^$/s/^  \([a-z0-9]*\) .*/\1/p')
    if [[ $typed == -* ]]; then
        choices=$(_tune_help "${named[@]}" | sed -n 's/^  \(--[a-z-]*\) .*/\1/p')
    elif [[ $before == --* ]]; then
        choices=$(_tune_help "${named[@]}" | sed -n "s/^  ${before//[^a-z-]/} WORD .*: \([^(]*\).*/\1/p" | tr -d ,)
    elif ((${#named[@]} == 0)); then
        choices="$ops $(_tune_help | sed -n '/^OP is/q; s/^  tune \([a-z][a-z]*\).*/\1/p' | sort -u)"
    elif [[ ${named[*]} == db ]]; then
        choices=$(_tune_help | sed -n 's/^  tune db \([a-z]*\).*/\1/p')
    elif _tune_help | grep -q "^  tune ${named[*]//[^a-z ]/} \[\?OP"; then
        choices=$ops
    fi
    mapfile -t COMPREPLY < <(compgen -W "${choices:-}" -- "$typed")
}

complete -o default -F _tune tune
