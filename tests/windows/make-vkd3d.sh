#!/usr/bin/env bash
# Rebuilds vkd3d, which is Wine's Direct3D 12, so that DirectML runs on it. Debian's build lacks two
# things: the compiler for DXIL, in which DirectML has its shaders for Add and Mul, and a list of
# metacommands, without which DirectML does not start.
# Usage: make-vkd3d.sh DEBIAN_FOLDER
set -euo pipefail
debian=$(realpath "$1")
sources=/usr/src/vkd3d
mkdir -p "$debian$sources"
cd "$debian$sources"
tar -xf ../wine_*.orig.tar.xz --strip-components=1 --wildcards '*/libs/vkd3d/*' \
  '*/include/wine/list.h' '*/include/wine/rbtree.h'
cp -r "$debian"/usr/include/{vulkan,vk_video} include/
echo '#include <vulkan/vulkan.h>' > include/wine/vulkan.h
sed -i '/HRESULT STDMETHODCALLTYPE d3d12_device_EnumerateMetaCommands(/,/^}/ s/return E_NOTIMPL;/*num_meta_commands = 0; return S_OK;/' \
  libs/vkd3d/libs/vkd3d/device.c

for parser in hlsl preproc; do
  chroot "$debian" env -C $sources/libs/vkd3d/libs/vkd3d-shader \
    sh -c "bison -d $parser.y && flex -o $parser.yy.c $parser.l"
done
x86_64-w64-mingw32-gcc -w -shared -static -o "$debian/usr/lib/wine/vkd3d12.dll" \
  -DVKD3D_SHADER_UNSUPPORTED_DXIL -DLIBVKD3D_SOURCE -DLIBVKD3D_SHADER_SOURCE \
  -DWINE_NO_NAMELESS_EXTENSION -D_UCRT -D_ACRTIMP= -Iinclude -I"$debian"/usr/include/wine/wine/{windows,msvcrt} \
  -Ilibs/vkd3d{,/include,/include/private,/libs/vkd3d-shader} libs/vkd3d/libs/*/*.c -ldxguid -luuid

# Wine's d3d12.dll imports nothing but vkd3d from wined3d.dll. The new name has the same length.
sed -i 's/wined3d\.dll/vkd3d12.dll/' "$debian/usr/lib/x86_64-linux-gnu/wine/x86_64-windows/d3d12.dll"
