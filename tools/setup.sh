#!/bin/sh
# Installs the Debian or Ubuntu packages of the named lists in tools/packages/, if any is absent.
set -eu

lists=$(dirname "$0")/packages

if ! command -v apt-get >/dev/null; then
    echo "setup: this system has no apt-get; install the equivalents of the packages in $lists" >&2
    exit 1
fi

absent=
for list in "$@"; do
    while read -r package; do
        if [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" != installed ]; then
            absent="$absent $package"
        fi
    done <"$lists/$list.txt"
done
[ -n "$absent" ] || exit 0

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

echo "setup: installing$absent"
as_root apt-get update -qq
# shellcheck disable=SC2086 # one word per package
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $absent
