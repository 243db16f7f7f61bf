#!/usr/bin/env bash
# Runs a Windows program under the Wine in build/windows/debian, in the current folder. It has a
# screen, no network but loopback, and of this machine's files only the checkout. Whatever it starts
# ends with it. Usage: wine.sh PROGRAM ARGUMENT...
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd -P)
debian=$root/build/windows/debian

if [ $$ != 1 ]; then
  exec unshare --mount --net --pid --fork --kill-child "$0" "$@"
fi

mount -t proc proc "$debian/proc"
mount --rbind /dev "$debian/dev"
mount --rbind /sys "$debian/sys"
mount -t tmpfs tmpfs "$debian/tmp"
for folder in "$root" "$(realpath "$root/build/models")"; do
  mkdir -p "$folder" "$debian$folder"
  mount --bind "$folder" "$debian$folder"
done

export WINEPREFIX=$root/build/windows/prefix WINEDEBUG=${WINEDEBUG:--all} LC_ALL=C.UTF-8 DISPLAY=:0
export ORT_DISABLE_TELEMETRY=1 XDG_RUNTIME_DIR=/tmp
# No installers and no debugger. NumPy needs Microsoft's C runtime, which Python has beside it.
export WINEDLLOVERRIDES='mscoree,mshtml=;winemenubuilder.exe,winedbg.exe=d;ucrtbase=n,b'
# Wine's services would keep a pipe open for good, so they start first, with a log for their output.
exec chroot "$debian" env -C "$PWD" PATH=/usr/bin:/usr/sbin bash -c '
  {
    ip link set lo up
    mkdir -p "$WINEPREFIX"
    Xvfb :0 -nolisten tcp &
    until [ -e /tmp/.X11-unix/X0 ]; do kill -0 $! || exit; sleep 0.1; done
    /usr/lib/wine/wineserver --persistent
    /usr/lib/wine/wine64 wineboot
    ln -sf /usr/lib/wine/vkd3d12.dll "$WINEPREFIX/drive_c/windows/system32/" # From make-vkd3d.sh.
  } </dev/null >"$WINEPREFIX.log" 2>&1
  /usr/lib/wine/wine64 "$@"
  status=$?
  /usr/lib/wine/wineserver --kill
  exit $status' wine "$@"
