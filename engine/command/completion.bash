# Bash completion for rewrite. Options and their choices are read from --help, and rules from --list.

_rewrite_names() {
    "$1" --list 2>/dev/null | awk '
        /^  [^ ]/ { print $1; for (i = 3; i <= NF; i++) if ($i ~ /^#/) { gsub(/[#,]/, "", $i); print $i } }
        /^rules\// { split($0, part, "/"); print part[2] }' | sort -u
}

# The left column of --help, such as "--opset N".
_rewrite_usages() {
    "$1" --help | awk -F '  +' '/^  / { print " " $2 }'
}

_rewrite() {
    local program=$1 word=$2 previous=$3 words
    case $previous in
    --only | --enable | --disable | --explain)
        local prefix=${word%"${word##*,}"}
        mapfile -t COMPREPLY < <(compgen -P "$prefix" -W "$(_rewrite_names "$program")" -- "${word##*,}")
        return
        ;;
    --*)
        words=$(_rewrite_usages "$program" |
            awk -v option="$previous" '$1 == option && $2 ~ /^[a-z]/ { print $2 }' | tr '|' ' ')
        ;;
    esac
    if [[ -z ${words-} && $word == -* ]]; then
        words=$(_rewrite_usages "$program" | grep -oE -- ' --?[a-z][a-z-]*')
    fi
    # With no reply, bash completes file names.
    mapfile -t COMPREPLY < <(compgen -W "${words-}" -- "$word")
}

complete -o default -F _rewrite rewrite
