#!/bin/sh
# Mounts a temporary directory, copies a real file in, damages it, and shows it being healed. Then
# damages more than the parity can bear, and shows that being caught and repaired from a copy.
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
trap 'exit 130' HUP INT PIPE TERM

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

# Damages the backing file, as far as dd can imitate a disk: the size and the mtime stay.
damage() {
    expect 0 "dd if=/dev/urandom of=disk/bash bs=4K seek=50 count=$1 conv=notrunc status=none"
    expect 0 "touch -r /bin/bash disk/bash"
}

say "Mount the directory disk at mnt, with 3% of parity, and copy a file in."
expect 0 "crcfs -o parity=3,heal=always disk mnt"
expect 0 "cp -p /bin/bash mnt"
expect 0 "crcfs-verify -q mnt    # makes the parity now, instead of in 30 seconds"

say "Ruin a sector behind the mount's back, and put the mtime back."
damage 1
expect 1 "cmp disk/bash /bin/bash"

say "The mount reads the right bytes, and that read has mended the disk too."
expect 0 "cmp mnt/bash /bin/bash && cmp disk/bash /bin/bash && echo same"
expect 0 "crcfs-ctl findings --history mnt | cut -d '(' -f 1"

say "Ruin more than the parity can rebuild. A read fails rather than return wrong bytes."
damage 40
expect 1 "cat mnt/bash >/dev/null"

say "A scrub says where the damage is, and any good copy repairs it."
expect 1 "crcfs-verify mnt"
expect 0 "crcfs-ctl repair mnt/bash --from /bin/bash"

say "Each file has its CRC-32 as an attribute. rhash computes the same."
expect 0 "getfattr --only-values -n user.crc32 mnt/bash; echo"
expect 0 "rhash --crc32 --simple /bin/bash"
[ "$(getfattr --only-values -n user.crc32 mnt/bash)" = "$(rhash -p %c /bin/bash)" ]
