#!/bin/sh
# Mounts a temporary directory, copies real files in, damages one, and shows it being caught; and
# then, with parity, being healed.
# Fails if any step does not do what it says.
set -eu

PATH=$(realpath "${BUILD:-build}"):$PATH
scratch=$(mktemp -d)

clean_up() {
    cd /
    if mountpoint -q "$scratch/mnt"; then
        fusermount3 -u "$scratch/mnt"
        crcfs-ctl status "$scratch/disk" >/dev/null || true # waits for the daemon to finish
    fi
    rm -rf --one-file-system "$scratch"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

say() {
    printf '\n# %s\n' "$1"
}

# Shows a command line and runs it. It must end with the given status.
expect() {
    printf '$ %s\n' "$2"
    status=0
    sh -c "$2" 2>&1 || status=$?
    if [ "$status" != "$1" ]; then
        echo "demo: that should have ended with status $1, not $status" >&2
        exit 1
    fi
}

cd "$scratch"
mkdir disk mnt

say "Mount a directory, and copy files in."
expect 0 "crcfs disk mnt"
expect 0 "cp -r /usr/include/linux /bin/bash mnt"

say "Each has its CRC-32 as an attribute. rhash computes the same."
expect 0 "getfattr --only-values -n user.crc32 mnt/bash; echo"
expect 0 "rhash --crc32 --simple /bin/bash"
[ "$(getfattr --only-values -n user.crc32 mnt/bash)" = "$(rhash -p %c /bin/bash)" ]

damage() {
    expect 0 "printf 'rot!' | dd of=disk/bash bs=1 seek=$1 conv=notrunc status=none"
    expect 0 "touch -r time disk/bash"
}

say "Damage the backing file as a disk would, leaving its size and time alone."
expect 0 "touch -r disk/bash time"
damage 200000

say "The wrong bytes are never served, and the scrub says where they are."
expect 1 "cat mnt/bash >/dev/null"
expect 1 "crcfs-verify mnt"
expect 0 "crcfs-ctl repair mnt/bash --from /bin/bash"

say "Add 3% of parity. Real rot needs no heal=always, but dd could be an editor."
expect 0 "crcfs-ctl set mnt parity=3 heal=always >/dev/null"
expect 0 "crcfs-verify -q mnt"

say "Now a damaged file reads right, and that has mended it, with no copy."
damage 700000
if cmp -s disk/bash /bin/bash; then exit 1; fi
expect 0 "cmp mnt/bash /bin/bash && cmp disk/bash /bin/bash && echo same"
expect 0 "crcfs-ctl findings --history mnt | tail -n 1 | cut -d '(' -f 1"
