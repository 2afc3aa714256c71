#!/bin/sh
# Fails, naming the places, if an include or a call goes against the layers of docs/architecture.md.
# Takes the directory of a build's objects, in which the calls are looked for.
set -eu
objects=$(realpath "$1")
cd "$(dirname "$0")/.."

TOP='common crc db fs gpu lib tools'
VOLUME_LAYERS='store home rules node journal record binding sources content namespace upkeep'

# Prints "SOURCE HEADER includes", with a system header in its brackets.
includes() {
    # shellcheck disable=SC2086
    grep -rE --include='*.[ch]' --include='*.cu' '^#include ' $TOP |
        sed -E 's/:#include "?([^" ]*).*/ \1 includes/'
}

# Prints "SOURCE SOURCE calls SYMBOL".
calls() {
    # shellcheck disable=SC2086
    find $TOP -name '*.c' | while read -r source; do
        [ ! -e "$objects/${source%.c}.o" ] || nm -g "$objects/${source%.c}.o" | sed "s|^|$source |"
    done | awk '$(NF - 1) == "U" { needs[$1 " " $NF]; next }
                { home[$NF] = $1 }
                END { for (need in needs) {
                    split(need, part, " ")
                    if (part[2] in home) print part[1], home[part[2]], "calls", part[2] } }'
}

uses=$(includes && calls)
status=0

# Takes the uses that break a rule, and the rule.
refuse() {
    [ -n "$1" ] || return 0
    printf '%s\n' "$1" | sed "s|\$|: $2|" >&2
    status=1
}

matching() {
    printf '%s\n' "$uses" | grep -E "$@"
}

# Takes a layer, and what else it may use besides common/.
layer() {
    refuse "$(matching "^$1/" | grep -vE " (<|$1/|common/${2:+|$2})")" "is not below $1"
}

# Takes a layer, and what no other may use.
only_in() {
    refuse "$(matching " $2" | grep -v "^$1/")" "is for $1 alone"
}

# Prints the uses between folders that lead back to where they began. A header counts as its source.
cycles() {
    printf '%s\n' "$uses" | awk '
        function module(path) { sub(/\.[a-z]*$/, "", path); return path }
        function folder(path) { sub(/\/[^\/]*$/, "", path); return path }
        function visit(start, at,    count, list) {
            if ((start, at) in reaches) return
            reaches[start, at]
            for (count = split(next_of[at], list, " "); count; count--) visit(start, list[count])
        }
        { next_of[module($1)] = next_of[module($1)] " " module($2); lines[NR] = $0 }
        END { for (i = 1; i <= NR; i++) {
            split(lines[i], use, " ")
            visit(module(use[2]), module(use[2]))
            if (folder(use[1]) != folder(use[2]) && (module(use[2]), module(use[1])) in reaches)
                print lines[i] } }'
}

matching -q ' calls ' || refuse "$objects" "holds no objects"

layer common
layer crc
layer gpu 'crc/'
layer lib 'crc/|gpu/(gpu.h|guest.h|.* calls (gpu_driver|guest_))'
layer db 'crc/'
layer fs/volume 'crc/|db/'
layer fs/jobs 'crc/|db/|fs/volume/'
layer fs/mount 'crc/|db/|fs/volume/|fs/jobs/|gpu/(gpu.h|.* calls gpu_(driver|build_description))|tools/cli\.'
layer tools 'crc/|db/|fs/volume/|fs/jobs/|lib/(crcfs.h|.* calls crcfs_)|gpu/(gpu.h|.* calls gpu_(driver|build_description))'

# Each of the volume's layers may use those before it, and all but the first the catalog.
below='crc/'
for name in $VOLUME_LAYERS; do
    layer "fs/volume/$name" "$below"
    below="$below|db/|fs/volume/$name/"
done
refuse "$(find fs/volume/*/ -maxdepth 0 | grep -vE "$below")" "is in no layer"

refuse "$(cycles)" "is part of a cycle"
refuse "$(matching '^fs/jobs/.* calls catalog_' | grep -v '^fs/jobs/copies/')" \
    "a job asks the volume, unless its subject is a catalog"
refuse "$(matching '^tools/sum/.* calls (pipeline_(open|run)|scheduler_|sums_compute|crc_)')" \
    "crcfs-sum asks libcrcfs"

only_in db '<sqlite3'
only_in fs/mount '<(linux/)?fuse'
only_in gpu '<cuda'

# A header whose first words are "Inside FOLDER" is that folder's own.
own=$(grep -rlE --include='*.h' '^(/\*| \*) Inside ' db fs lib)
for header in $own; do
    only_in "$(dirname "$header")" "$header"
done
exit $status
