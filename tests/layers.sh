#!/bin/sh
# Fails, naming the lines, if an include goes against the layers of docs/architecture.md.
set -eu
cd "$(dirname "$0")/.."

status=0

# Prints the includes in the files below $1.
includes() {
    grep -rnE --include='*.[ch]' --include='*.cu' '^#include ' "$@"
}

# Takes the lines that break a rule, and the rule.
refuse() {
    [ -n "$1" ] || return 0
    printf '%s\n' "$1" | sed "s|\$|: $2|" >&2
    status=1
}

# Takes a layer, and what else it may include besides common/.
layer() {
    refuse "$(includes "$1" | grep '"' | grep -vE "\"($1/|common/${2:+|$2})")" "is not below $1"
}

# Takes a layer, and the includes that no other may have.
only_in() {
    refuse "$(includes common crc db fs gpu tools | grep -v "^$1/" | grep -E "$2")" "is for $1 alone"
}

layer common
layer crc
layer gpu 'crc/'
layer db 'crc/'
layer fs/volume 'crc/|db/'
layer fs/jobs 'crc/|db/|fs/volume/'
layer fs/mount 'crc/|db/|fs/volume/|fs/jobs/|gpu/gpu.h|tools/cli.h'
layer tools 'crc/|db/|fs/volume/|fs/jobs/|gpu/gpu.h'

only_in db '<sqlite3'
only_in fs/mount '<(linux/)?fuse'
only_in gpu '<cuda'

# A header whose first words are "Inside LAYER" is that layer's own.
for layer in db fs/volume; do
    only_in $layer "$(grep -rlE --include='*.h' "^(/\*| \*) Inside ${layer}[:./]" $layer | paste -sd'|')"
done
exit $status
