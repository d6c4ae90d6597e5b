#!/bin/bash
# Builds the emulated boards' firmware from Debian trixie's MicroPython, Pico SDK and TinyUSB packages.
# usage: build-firmware.sh FOLDER    (on Debian, as root, since it installs the cross compilers)
set -euo pipefail
here=$(dirname "$(realpath "$0")")
images=$(realpath -m "${1:?usage: build-firmware.sh FOLDER}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$images" "$work"/{apt/{lists/partial,cache/archives/partial,empty},mp}
cd "$work"
export SOURCE_DATE_EPOCH=1798156800  # the date in the banner, so that a rebuild gives the same bytes

apt-get update -qq
apt-get install -y -qq cmake gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib \
  gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf gcc-xtensa-lx106 picolibc-xtensa-lx106-elf

# A private apt state on this machine's own mirror, so that the system stays on its release.
mirror=$(sed -n 's/^URIs: //p' /etc/apt/sources.list.d/debian.sources | sed -n 1p)
for kind in deb deb-src; do
  echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main"
done >apt/sources.list
touch apt/status
trixie() {
  apt-get -qq -o Dir::Etc::SourceList="$work/apt/sources.list" -o Dir::Etc::SourceParts="$work/apt/empty" \
    -o Dir::State::Lists="$work/apt/lists" -o Dir::State::Status="$work/apt/status" -o Dir::Cache="$work/apt/cache" "$@"
}
trixie update
trixie source --download-only --tar-only micropython
trixie download pico-sdk-source tinyusb-source
tar xf micropython_*.orig.tar.xz -C mp --strip-components=1
for package in *.deb; do dpkg-deb -x "$package" debs; done
cp -a debs/usr/src/{pico-sdk,tinyusb} mp/lib/

# Debian's source has neither mbedtls (here only sha1 and cryptolib use it) nor micropython-lib's drivers.
sed -i -E 's/(MICROPY_SSL_MBEDTLS) ON/\1 OFF/; /micropy_lib_mbedtls|mbedtls_port\.c/d' mp/ports/rp2/CMakeLists.txt
sed -i -E 's/(define MICROPY_(SSL_MBEDTLS|PY_HASHLIB_SHA1|PY_CRYPTOLIB) +)\(1\)/\1(0)/' mp/ports/rp2/mpconfigport.h
sed -i '/^require/d' mp/ports/rp2/boards/manifest.py
touch mp/lib/micropython-lib/README.md

make -s -j"$(nproc)" -C mp/mpy-cross
cmake -S mp/ports/rp2 -B rp2 -DMICROPY_BOARD=RPI_PICO -DPICO_NO_PICOTOOL=1
make -s -j"$(nproc)" -C rp2
cp rp2/firmware.bin "$images/rpi_pico.bin"

cp -r --no-preserve=mode "$here/port" .
port() {
  make -s -j"$(nproc)" -C port MP=../mp "${@:2}"
  cp "port/build-$1/mp.elf" "$images/$1.elf"
}
port armv7emsp ARCH=armv7emsp
for arch in xtensawin rv32imc; do
  port $arch ARCH=$arch
  port ${arch}_idf ARCH=$arch IDF=1
done
port xtensawin_s3 ARCH=xtensawin IDF=1 S3=1
