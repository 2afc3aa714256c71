# Bash completion for crcfs, crcfs-verify, crcfs-ctl and crcfs-sum.
# Options and commands are read from --help, so they are always those of the program at hand.

# The options in the help of the command "$@", each followed by its argument's name if it has one.
_crcfs_options() {
    "$@" --help 2>/dev/null |
        sed -nE 's/^ {2,6}((-[-[:alnum:]]+, )*-[-[:alnum:]]+( [A-Z]+)?).*/\1/p' |
        sed -E 's/^(-.), (--[^ ]+)( [A-Z]+)$/\1\3, \2\3/; s/, /\n/g'
}

# The words that crcfs takes after -o. One that needs a value ends in "=".
_crcfs_mount_options() {
    "$1" --help 2>/dev/null | sed -nE 's/^ +-o ([a-z_,|]+=?).*/\1/p' | tr ',|' '\n'
}

_crcfs_commands() {
    "$1" --help 2>/dev/null | sed -nE 's/^  ([a-z]+)  .*/\1/p'
}

# The values of option $2 of the program or command $1, if they are from a fixed set.
_crcfs_values() {
    case $1:$2 in
    set:compare) echo yes no ;;
    *:engine) echo auto cpu gpu ;;
    *:digests) echo sha256 sha512 sha1 md5 ;;
    *:format) echo sfv json sum tag hashdeep csv ;;
    *:heal) echo auto always no ;;
    *:on_error) echo eio log ;;
    *:outside) echo refuse adopt ;;
    bag:sum) echo sha256 sha512 sha1 md5 ;;
    crcfs-sum:a | crcfs-sum:sums | *:sum)
        echo crc32 crc32c crc64nvme xxh3 sha256 sha512 sha1 md5 sha224 sha384
        ;;
    *:sums) echo crc32 crc32c crc64nvme ;;
    accept:state) echo corrupt modified missing unreadable unverifiable ignored ;;
    *:state) echo corrupt modified missing unreadable ;;
    esac
}

# Offers those of the words $2 that go on from the last item of the list $1, such as "a,b=c".
# Bash replaces only $typed, which is the part of $1 since its last "=" or ":".
_crcfs_offer() {
    local item=${1##*[,=:]}

    mapfile -t COMPREPLY < <(compgen -P "${typed%"$item"}" -W "$2" -- "$item")
    if [[ ${COMPREPLY[*]} == *= ]]; then compopt -o nospace; fi
}

_crcfs_mount_option() {
    local option=${2##*,}

    case $option in
    db=* | alert=* | parity_dir=* | mirror=*) compopt -o default ;;
    *=*) _crcfs_offer "$2" "$(_crcfs_values crcfs "${option%%=*}")" ;;
    *) _crcfs_offer "$2" "$(_crcfs_mount_options "$1")" ;;
    esac
}

_crcfs() {
    local program=${1/#\~\//$HOME/} typed=$2 name=${1##*/} words command=() options argument

    # COMP_WORDS is split at "=" and ":" too. The dot keeps a last word that is still empty.
    read -ra words <<<"${COMP_LINE:0:COMP_POINT}."
    local word=${words[-1]%.} option=${words[-2]}

    if [[ $name == crcfs-ctl && ${#words[@]} == 2 ]]; then
        _crcfs_offer "$word" "$(_crcfs_commands "$program") --help --version"
        return
    elif [[ $name == crcfs-ctl ]]; then
        name=${words[1]} command=("${words[1]}")
    elif [[ $name == crcfs && $option == -o ]]; then
        _crcfs_mount_option "$program" "$word"
        return
    fi

    if [[ $name == set && ${#words[@]} -gt 3 && $word != -* ]]; then
        case $word in
        parity_dir=* | mirror=*) compopt -o default ;;
        *=*) _crcfs_offer "$word" "$(_crcfs_values set "${word%%=*}")" ;;
        *) _crcfs_offer "$word" "$("$program" set --help | sed -nE 's/^  ([a-z_]+=).*/\1/p')" ;;
        esac
        return
    fi

    [[ $word == --*=* ]] && option=${word%%=*}
    options=$(_crcfs_options "$program" "${command[@]}")
    argument=$(awk -v option="$option" '$1 == option { print $2 }' <<<"$options")
    if [[ -z $argument && $word == -* ]]; then
        _crcfs_offer "$word" "$(cut -d ' ' -f 1 <<<"$options" | sort -u)"
    elif [[ $argument =~ ^(|PATH|DIR|FILE|COPY|PROGRAM)$ ]]; then
        compopt -o default
    else
        _crcfs_offer "$word" "$(_crcfs_values "$name" "${option##*-}")"
    fi
}

complete -F _crcfs crcfs crcfs-verify crcfs-ctl crcfs-sum
