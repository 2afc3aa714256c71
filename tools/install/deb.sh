#!/bin/sh
# Usage: deb.sh BUILD VERSION MAINTAINER
# Makes BUILD/crcfs_VERSION_ARCH.deb of the tree that `make deb` has staged in BUILD/deb/debian/crcfs.
set -eu
umask 022

version=$2 maintainer=$3
tree=debian/crcfs
cd "$1/deb"

# fuse3 has the helpers that mount(8) and other users mount by. The GPU's driver is looked for at
# run time, so nothing of CUDA is named.
cat >debian/control <<END
Source: crcfs
Section: utils
Priority: optional
Maintainer: $maintainer

Package: crcfs
Architecture: any
Depends: \${shlibs:Depends}, fuse3
Suggests: attr, libxxhash-dev, slurm-client, sqlite3
Description: FUSE file system that checks every byte that is read
 crcfs passes the files of any directory through, sums each block as it is
 written, and checks each block as it is read. A bad block gives an I/O error
 instead of wrong bytes, and a scrub finds it before it is needed. The files
 stay ordinary files, and the sums live beside them in SQLite.
 .
 The package also holds libcrcfs, with which a program can sum its own data.
END

cat >debian/changelog <<END
crcfs ($version) unstable; urgency=medium

  * Built from the source tree, whose git log has the changes.

 -- $maintainer  $(date -uR -d "@$SOURCE_DATE_EPOCH")
END

for file in "$tree"/usr/bin/* "$tree"/usr/lib/*/libcrcfs.so.*; do
    if readelf -h "$file" >/dev/null 2>&1; then
        strip --remove-section=.comment --remove-section=.note "$file"
        echo "-e$file"
    fi
done >debian/programs
strip --strip-debug --enable-deterministic-archives "$tree"/usr/lib/*/libcrcfs.a
cp debian/changelog $tree/usr/share/doc/crcfs
gzip -9n $tree/usr/share/man/man1/* $tree/usr/share/man/man3/libcrcfs.3 \
    $tree/usr/share/doc/crcfs/changelog
for link in "$tree"/usr/share/man/man3/crcfs_*.3; do
    rm "$link"
    ln -s libcrcfs.3.gz "$link.gz"
done

mkdir $tree/DEBIAN
echo 'activate-noawait ldconfig' >$tree/DEBIAN/triggers
echo "libcrcfs 1 crcfs (>= $version)" >$tree/DEBIAN/shlibs
xargs dpkg-shlibdeps <debian/programs
(cd $tree && find usr -type f | LC_ALL=C sort | xargs md5sum >DEBIAN/md5sums)
dpkg-gencontrol -P$tree
chmod -R u=rwX,go=rX,a-s $tree
dpkg-deb --root-owner-group --build $tree ..
