#!/bin/sh
# Proves crcfs on a system that has only what debootstrap's minbase gives. Needs root and a mirror.
#
#   fresh.sh base TARBALL        makes that system; FRESH_SUITE and FRESH_MIRROR default to this one's
#   fresh.sh deb TARBALL DEB     installs the package with apt, follows its README and its NAS
#                                recipe, and purges it
#   fresh.sh readme TARBALL      runs the README's two commands in a clone of HEAD
set -eu

here=$(realpath "$(dirname "$0")")
step=$1 tarball=$2

if [ "$(id -u)" != 0 ]; then
    echo "fresh: debootstrap and chroot need root; run this with sudo" >&2
    exit 2
fi

root=$(mktemp -d "${TMPDIR:-/var/tmp}/crcfs-fresh.XXXXXX")
trap 'rm -rf --one-file-system "$root"' EXIT
trap 'exit 130' INT TERM
chmod 755 "$root"

# No mount or process that is made in here outlives the command.
isolated() {
    unshare --mount --uts --pid --fork --kill-child --mount-proc "$@"
}

# Runs the script on standard input as root of the fresh system.
inside() {
    cat >"$root/root/script"
    # shellcheck disable=SC2016 # for the inner shell
    isolated sh -ec 'mount --bind "$0" "$0"
        mount -t proc proc "$0/proc"
        mount --rbind /sys "$0/sys"
        mount --rbind /dev "$0/dev"
        hostname localhost
        exec chroot "$0" env -i -C /root HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin \
            DEBIAN_FRONTEND=noninteractive ${http_proxy:+"http_proxy=$http_proxy"} sh -eux script
    ' "$root" </dev/null
}

make_base() {
    # shellcheck source=/dev/null
    suite=${FRESH_SUITE:-$(. /etc/os-release && echo "$VERSION_CODENAME")}
    # shellcheck disable=SC2016 # apt's own variable
    mirror=${FRESH_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' "Codename: $suite" \
        'Component: main' | head -n 1)}
    if [ -z "$mirror" ]; then
        echo "fresh: apt knows no mirror of $suite; run apt-get update, or set FRESH_MIRROR" >&2
        exit 2
    fi

    isolated debootstrap --variant=minbase "$suite" "$root" "$mirror"
    # Proxies, and whatever else this machine needs to reach the mirror.
    apt-config dump Acquire | grep -iE 'proxy|check-' >"$root/etc/apt/apt.conf.d/90host" || true
    rm -f "$root"/var/cache/apt/archives/*.deb
    tar -C "$root" --one-file-system -cf "$tarball" .
}

unpack() {
    tar -C "$root" -xf "$tarball"
    printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d" # no package may start a server
    chmod +x "$root/usr/sbin/policy-rc.d"
    cp /etc/resolv.conf /etc/hosts "$root/etc"
    ln -sfn ../proc/self/mounts "$root/etc/mtab" # as a first boot would; fusermount3 reads it
    inside <<'END'
if dpkg-query -W | grep -E '^(gcc|cpp|make|python|perl\s|fuse|libfuse|.*cuda|.*-dev\b)' |
    grep -v '^gcc-[0-9]*-base'; then exit 1; fi
apt-get update -qq
END
}

prove_deb() {
    unpack
    cp "$1" "$root/root/crcfs.deb"
    cp "$here/main_job.sh" "$root/root"
    inside <<'END'
apt-get install -y -qq --no-install-recommends ./crcfs.deb
./main_job.sh
ldconfig -p | grep libcrcfs.so.1
apt-get purge -y -qq crcfs
if ldconfig -p | grep libcrcfs; then exit 1; fi
if find /usr /etc /var/lib -name '*crcfs*' | grep .; then exit 1; fi
apt-get install -y -qq --no-install-recommends ./crcfs.deb
END
    prove_manual
}

# Makes a script of the commands in a section of a page, as the package has installed it.
steps() {
    python3 -B "$here/../harness/steps.py" "$root/usr/share/doc/crcfs/$2" "$3" >"$root/root/steps/$1"
}

prove_manual() {
    mkdir "$root/root/steps"
    steps protect README.md 'Protect a directory'
    steps nas docs/recipes/nas.md 'Set it up'
    steps dead-disk docs/recipes/nas.md 'Replace a dead disk'
    steps system-disk docs/recipes/nas.md 'Replace the system disk'
    steps backup docs/recipes/backups.md 'Copy a tree, and check the copy'
    inside <"$here/reader.sh"
}

prove_readme() {
    unpack
    git clone -q "file://$here/../.." "$root/root/crcfs"
    inside <<'END'
apt-get install -y -qq --no-install-recommends make
cd crcfs
make setup demo
make setup test
END
}

case $step in
base) make_base ;;
deb) prove_deb "$3" ;;
readme) prove_readme ;;
*) exit 2 ;;
esac
echo "fresh: $step passed"
