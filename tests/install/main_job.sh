#!/bin/sh
# Proves the crcfs that is on PATH, with nothing but what every Debian system has: it mounts by
# mount(8), sums what is written, refuses damage, and finds it in a scrub. Needs root.
set -eux

scratch=$(mktemp -d)
trap 'cd /; umount -q "$scratch/mnt" || true; rm -rf --one-file-system "$scratch"' EXIT
cd "$scratch"
mkdir disk mnt

# Runs a command that must exit with 1, and print the given text.
fails_saying() {
    text=$1 status=0
    shift
    "$@" >output 2>&1 || status=$?
    [ $status = 1 ] && grep -F "$text" output
}

mount -t fuse.crcfs "$scratch/disk" mnt
printf 123456789 >mnt/file
crcfs-ctl show mnt/file | grep 'crc32  *cbf43926'
[ "$(crcfs-sum mnt/file)" = "cbf43926  mnt/file" ]
crcfs-verify mnt

touch -r disk/file time
printf rot | dd of=disk/file conv=notrunc status=none
touch -r time disk/file
fails_saying 'Input/output error' env LC_ALL=C cat mnt/file
fails_saying 'corrupt    mnt/file' crcfs-verify mnt
umount mnt
fails_saying 'corrupt    disk/file' crcfs-verify disk
