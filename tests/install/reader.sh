#!/bin/sh
# A reader of the manual, on the system that fresh.sh has made. The pages' own commands are in steps/.
# This adds only what a reader brings, which is disks and files, and checks what the pages promise.
set -eux

apt-get install -y -qq --no-install-recommends systemd e2fsprogs

# systemd does not run here. So it enables the timers without starting them, and run_timer does
# what they would.
mkdir offline
cat >offline/systemctl <<'END'
#!/bin/sh
for word; do shift; [ "$word" = --now ] || set -- "$@" "$word"; done
SYSTEMD_OFFLINE=1 exec /usr/bin/systemctl "$@"
END
chmod +x offline/systemctl
PATH=$PWD/offline:$PATH

# Gives a mountpoint an empty disk. mergerfs writes only where 4 GiB are free.
new_disk() {
    rm -f "/root/$1.img"
    truncate -s 6G "/root/$1.img"
    mkfs.ext4 -q "/root/$1.img"
    mkdir -p "/mnt/$1"
    mount -o loop "/root/$1.img" "/mnt/$1"
}

# Damages a file as a disk would, leaving its size and time alone.
rot() {
    touch -r "$1" /root/time
    printf 'rot!' | dd of="$1" bs=1 seek=200000 conv=notrunc status=none
    touch -r /root/time "$1"
}

run_timer() {
    systemctl is-enabled "crcfs-scrub@$(systemd-escape --path "$1").timer"
    unit=/usr/lib/systemd/system/crcfs-scrub@.service
    env "$(sed -n 's/^Environment="\(.*\)"/\1/p' $unit)" \
        sh -c "$(sed -n "/^ExecStart=/{s///; s|%f|$1|p}" $unit)"
}

# Waits for the daemon, which outlasts its mount for a moment.
unmount_volume() {
    umount "$1"
    crcfs-ctl findings "$2" >/dev/null || [ $? = 1 ]
}

follow_the_readme() {
    mkdir -p /srv/photos
    cp /bin/bash /srv/photos/old.jpg
    sh steps/protect
    [ "$(findmnt -no FSTYPE /srv/photos)" = fuse.crcfs ]
    cp /bin/bash /srv/photos/new.jpg
    run_timer /srv/photos

    unmount_volume /srv/photos /srv/photos
    rot /srv/photos/old.jpg
    mount -a
    cmp /srv/photos/old.jpg /bin/bash
    unmount_volume /srv/photos /srv/photos
}

set_up_the_nas() {
    new_disk disk1
    new_disk disk2
    mkdir /mnt/disk1/films /mnt/disk2/scans /mnt/disk2/.thumbnails
    for name in disk1/films/long.mkv disk2/scans/1.pdf disk2/.thumbnails/1.png; do
        cp /bin/bash /mnt/$name
    done
    sh steps/nas
    cp /bin/bash /srv/nas/films/new.mkv

    # The rules allow these.
    echo more | tee -a /mnt/pool/scans/1.pdf /mnt/pool/.thumbnails/1.png
    run_timer /srv/nas
    run-parts --exit-on-error --regex '^crcfs' /etc/cron.weekly
}

hear_of_damage() {
    rot /mnt/disk1/films/long.mkv
    crcfs-verify /srv/nas || [ $? = 1 ]
    timeout 60 sh -c 'until grep -rq "/films/long.mkv /mnt/disk1" /var/mail; do sleep 0.2; done'
    run-parts --exit-on-error --regex '^crcfs' /etc/cron.hourly
    grep -q long.mkv /var/lib/crcfs/nas.html
    crcfs-ctl repair /srv/nas
    cmp /mnt/disk1/films/long.mkv /bin/bash
}

lose_a_disk() {
    apt-get install -y -qq --no-install-recommends rsync
    mkdir /backup
    sh steps/backup
    unmount_volume /srv/nas /mnt/pool
    umount /mnt/pool
    timeout 60 sh -c 'until umount /mnt/disk1; do sleep 0.2; done'
    new_disk disk1
    sh steps/dead-disk
    cmp /srv/nas/films/long.mkv /bin/bash
    run_timer /srv/nas
}

lose_the_catalog() {
    unmount_volume /srv/nas /mnt/pool
    rm -r /var/lib/crcfs
    sh steps/system-disk
    mount /srv/nas
    rot /mnt/pool/films/new.mkv
    crcfs-verify /srv/nas | grep -E '^(corrupt|healed) .*new.mkv'
    unmount_volume /srv/nas /mnt/pool
}

follow_the_readme
set_up_the_nas
hear_of_damage
lose_a_disk
lose_the_catalog
