#!/bin/sh
# Make the disk, kernel and initrd of a bare Debian 12 for the QEMU trial. It has python3, but no pip or ensurepip.
set -eu
here=$(dirname "$0") out=$1 root=$1/root
rm -rf --one-file-system "$root"
mkdir -p "$root/etc/initramfs-tools/conf.d"
# A small initramfs boots several times faster under emulation.
printf 'MODULES=list\nFSTYPE=ext4\n' >"$root/etc/initramfs-tools/conf.d/small"
# The full kernel, because the cloud one has no USB serial drivers.
system=systemd,systemd-sysv,udev,python3,initramfs-tools,e2fsprogs,zstd,linux-image-amd64
debootstrap --variant=minbase --include="$system,iproute2,mosquitto,openssl" bookworm "$root"
printf '%s\n' virtio_pci virtio_blk virtio_console ext4 crc32c_generic >>"$root/etc/initramfs-tools/modules"
chroot "$root" update-initramfs -u
echo '/dev/vda / ext4 defaults 0 1' >"$root/etc/fstab"
echo gateway >"$root/etc/hostname"
echo '127.0.0.1 localhost gateway' >"$root/etc/hosts"
install "$here/agent.sh" "$root/usr/local/sbin/agent"
install -m 644 "$here/agent.service" "$root/etc/systemd/system/"
systemctl --root="$root" enable agent.service
systemctl --root="$root" disable mosquitto.service
rm -f "$root"/var/cache/apt/archives/*.deb
install -m 644 "$root"/boot/vmlinuz-* "$out/kernel"
install -m 644 "$root"/boot/initrd.img-* "$out/initrd"
mke2fs -q -F -t ext4 -d "$root" "$out/partial.img" 4G
mv "$out/partial.img" "$out/root.img"
rm -rf --one-file-system "$root"
