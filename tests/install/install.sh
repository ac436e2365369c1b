#!/usr/bin/env bash
# install.sh prefix|deb|git SOURCE_DIR BUILD_DIR
set -euo pipefail
source_dir=$2 build_dir=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$source_dir/tests/install/user" "$work"
cd "$work"

through_cmake() {
    cmake -S user -B built "$@"
    cmake --build built -j "$(nproc)"
    for program in built/layer_{c,cpp}_{weft,static}; do "$program"; done
}

through_pkg_config() {
    PKG_CONFIG_PATH=$(dirname "$(find "$1" -name weft.pc)")
    export PKG_CONFIG_PATH
    local flags static_flags library_dir
    read -ra flags < <(pkg-config --cflags --libs weft)
    read -ra static_flags < <(pkg-config --static --cflags --libs weft | sed 's/-lweft/-l:libweft.a/')
    library_dir=$(pkg-config --variable=libdir weft)
    cc -std=c99 user/layer.c "${flags[@]}" -lm -o from_c
    c++ -std=c++11 user/layer.cpp "${flags[@]}" -o from_cpp
    cc -std=c99 user/layer.c "${static_flags[@]}" -o static
    LD_LIBRARY_PATH=$library_dir ./from_c
    LD_LIBRARY_PATH=$library_dir ./from_cpp
    ./static
    [[ $(readelf -d from_c) =~ NEEDED[^$'\n']*libweft\.so\.[0-9] ]]
}

use_installed() {
    through_cmake -DCMAKE_PREFIX_PATH="$1"
    through_pkg_config "$1"
    [[ $("$1/bin/weft" --version) == "weft $(pkg-config --modversion weft)" ]]
}

case $1 in
prefix)
    cmake --install "$build_dir" --prefix "$work/first"
    mv first moved
    use_installed "$work/moved"
    ;;
deb)
    command -v dpkg-shlibdeps >/dev/null || { echo "skipped: no dpkg-dev" && exit 77; }
    cpack --config "$build_dir/CPackConfig.cmake" -B "$work"
    [[ $(dpkg-deb --field weft_*.deb Depends) == *libc6* ]]
    dpkg-deb --extract weft_*.deb root
    use_installed "$work/root/usr"
    ;;
git)
    "$source_dir/tests/install/snapshot.sh" "$source_dir" weft.git
    through_cmake -DWEFT_URL="file://$work/weft.git" -DCMAKE_BUILD_TYPE=None
    ;;
*) exit 2 ;;
esac
