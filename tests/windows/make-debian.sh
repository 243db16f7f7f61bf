#!/usr/bin/env bash
# Installs Debian 13 with Wine 10 in a folder. Older Wines give DirectML wrong numbers. It needs root.
# Usage: make-debian.sh FOLDER
set -euo pipefail
folder=$1
[ "$(id -u)" = 0 ] || { echo "Installing and entering $folder needs root." >&2; exit 1; }
export DEBIAN_FRONTEND=noninteractive
command -v debootstrap >/dev/null || { apt-get update -qq && apt-get install -qq debootstrap; }

rm -rf --one-file-system "$folder"
debootstrap --variant=minbase trixie "$folder" >/dev/null
cp /etc/resolv.conf /etc/hosts "$folder/etc/"
sed 's/^deb /deb-src /' "$folder/etc/apt/sources.list" > "$folder/etc/apt/sources.list.d/source.list"
chroot "$folder" apt-get update -qq
chroot "$folder" apt-get install -qq --no-install-recommends wine wine64 xvfb iproute2 \
  mesa-vulkan-drivers libvulkan1 libgl1 libgl1-mesa-dri googletest \
  libwine-dev libvulkan-dev bison flex >/dev/null
# Debian has miniz's source only inside other projects'. Wine's is for make-vkd3d.sh.
chroot "$folder" sh -c 'cd /usr/src && apt-get source -qq --download-only assimp wine'
