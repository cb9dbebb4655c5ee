#!/bin/bash
# Uses a finished build as its users would, from outside the checkout. Installs nothing for good.
#
#   tests/install/check.sh BUILD CHECK
#   tests/install/check.sh --list
set -euo pipefail
if [ "${1:-}" = --list ]; then
    echo command exports pkg_config cpp find_package fetch_content tarball stb_fetch formula
    if command -v clang >/dev/null; then echo module; fi
    if command -v dpkg-shlibdeps >/dev/null; then echo deb; fi
    exit
fi

source=$(cd "$(dirname "$0")/../.." && pwd)
build=$(cd "$1" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -R "$source/tests/install/consumer" .
export ANE_TRAIN_CACHE=$work/cache
prefix=$work/prefix

fail() {
    echo "$*" >&2
    exit 1
}

# The tree is moved afterwards, so nothing may rely on where it was installed.
install_build() {
    cmake --install "$build" --prefix "$work/first" >/dev/null
    mv "$work/first" "$prefix"
    libdir=$(dirname "$(find "$prefix" -name libane_train.a)")
    export PKG_CONFIG_PATH=$libdir/pkgconfig
    # On a Mac the pkg-config file must supply the rpath itself.
    if [ "$(uname)" != Darwin ]; then rpath=-Wl,-rpath,$libdir; fi
}

command_trains() {
    "$1" train --backend cpu --quiet --json >result.json
    grep -Eq '"test_accuracy":[[:space:]]*0\.(89|9)' result.json || fail "$(cat result.json)"
}

# A copy of the checkout as it stands, in $work/ane-train.
copy_source() {
    cpack --config "$build/CPackSourceConfig.cmake" -B packages >/dev/null
    tar -xzf packages/*.tar.gz
    mv ane-train-* ane-train
}

check_command() {
    install_build
    command_trains "$prefix/bin/ane-train"
    grep -q '^\.TH ' "$prefix/share/man/man1/ane-train.1"
    bash -n "$prefix/share/bash-completion/completions/ane-train"
    grep -q '^#compdef' "$prefix/share/zsh/site-functions/_ane-train"
    grep -q '^complete' "$prefix/share/fish/vendor_completions.d/ane-train.fish"
}

# The shared library exports just what the headers declare, and the static one has no name that
# could clash with a user's.
check_exports() {
    install_build
    cc -E -P "$prefix/include/ane_train.h" | tr '\n;' ' \n' |
        sed -n 's/.*visibility("default")))[^(]*[ *]\(ane_[a-z0-9_]*\)(.*/\1/p' | sort >declared
    grep -q ane_trainer_fit declared
    if [ "$(uname)" = Darwin ]; then
        nm -gUj "$libdir/libane_train.1.dylib" | sed 's/^_//' | sort >exported
        nm -gUj "$libdir/libane_train.a" | sed -n 's/^_//p' >archived
    else
        nm -D --defined-only "$libdir/libane_train.so.1" | awk '{ print $3 }' | sort >exported
        nm -g --defined-only "$libdir/libane_train.a" | awk 'NF == 3 { print $3 }' >archived
        objdump -p "$libdir/libane_train.so" >dynamic
        grep -q 'SONAME *libane_train.so.1$' dynamic
        if grep -i 'NEEDED.*mpi' dynamic; then fail "only an example may need MPI"; fi
    fi
    diff declared exported || fail "< is declared only, > is exported only"
    if grep -v '^ane_' archived; then fail "these names lack the prefix ane_"; fi
}

# shellcheck disable=SC2046  # pkg-config's words are meant to be split.
check_pkg_config() {
    install_build
    cc -std=c99 -Wall -Wextra -Wpedantic -Werror consumer/train.c -o shared \
        $(pkg-config --cflags --libs ane_train) ${rpath:+"$rpath"}
    ./shared | grep "^ane-train $(pkg-config --modversion ane_train):"
    find "$libdir" -name 'libane_train.*' ! -name '*.a' -delete
    cc consumer/train.c -o static $(pkg-config --static --cflags --libs ane_train)
    ./static
}

# shellcheck disable=SC2046
check_cpp() {
    install_build
    c++ -std=c++11 -Wall -Wextra -Wpedantic -Werror -x c++ consumer/train.c -o train \
        $(pkg-config --cflags --libs ane_train) ${rpath:+"$rpath"}
    ./train
}

# Swift imports a C library through Clang's modules. This program imports it likewise, and takes
# every declaration from the module.
# shellcheck disable=SC2046
check_module() {
    install_build
    sed 's/#include <ane_train.h>/#pragma clang module import ane_train/' consumer/train.c >module.c
    grep -q 'module import' module.c
    clang -fmodules -fmodules-cache-path="$work/modules" -Wall -Werror module.c -o train \
        $(pkg-config --cflags --libs ane_train) ${rpath:+"$rpath"}
    ./train
}

check_find_package() {
    install_build
    cmake -S consumer -B found -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
    cmake --build found
    found/train
    found/train_static
}

check_fetch_content() {
    copy_source
    git -C ane-train init -q -b main
    git -C ane-train add .
    git -C ane-train -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false \
        commit -qm "The source"
    cmake -S consumer -B fetched -DREPOSITORY="file://$work/ane-train" -DCMAKE_C_FLAGS= >/dev/null
    cmake fetched -DCMAKE_BUILD_TYPE=None >/dev/null # Unoptimised, it builds in half the time.
    cmake --build fetched
    fetched/train
    grep '"command".*consumer/train\.c' fetched/compile_commands.json >compiled
    if grep -E ' -([DWOfm][a-z_A-Z0-9]|std)' compiled | grep -v mmacosx; then fail "a flag leaked"; fi
    ctest --test-dir fetched -N | grep 'Total Tests: 0'
    cmake --install fetched --prefix "$prefix"
    [ ! -e "$prefix" ] || fail "install rules leaked"
}

check_tarball() {
    cpack --config "$build/CPackConfig.cmake" -G TGZ -B packages
    tar -xzf packages/*.tar.gz
    command_trains ane-train-*/bin/ane-train
}

check_deb() {
    cpack --config "$build/CPackConfig.cmake" -G DEB -B packages
    dpkg-deb --field packages/*.deb Depends | tee depends
    for package in libc6 libcjson1 zlib1g; do grep -q $package depends; done
    dpkg-deb --extract packages/*.deb root
    command_trains root/usr/bin/ane-train
}

# Where the system has no stb, it is fetched and its checksum is held to. Here, from a local file.
check_stb_fetch() {
    echo "// stands in for the header" >header
    local checksum
    checksum=$(cmake -E sha256sum header | cut -d' ' -f1)
    fetch() {
        cmake -DANE_STB_INCLUDE= -DANE_STB_URL="file://$work/$1" -DANE_STB_SHA256="$2" \
            -P "$source/cmake/stb.cmake" 2>&1 | tr -s ' \n' ' ' >said
    }
    if fetch missing "$checksum"; then fail "a missing file passed"; fi
    grep -q 'Could not fetch.*Install libstb-dev' said
    if fetch header 0; then fail "a wrong checksum passed"; fi
    grep -q "its SHA-256 is $checksum" said
    [ -z "$(find . -name stb_image.h)" ] || fail "a bad download was kept"
    fetch header "$checksum"
    cmp header stb-*/stb_image.h
}

# The formula is made for the tarball at hand, and pins the stb that CMake does.
check_formula() {
    copy_source
    ane-train/packaging/homebrew.sh --formula packages/*.tar.gz >formula.rb
    grep -F "sha256 \"$(cmake -E sha256sum packages/*.tar.gz | cut -d' ' -f1)\"" formula.rb
    grep 'url "file:///.*/packages/ane-train-.*\.tar\.gz"' formula.rb
    grep -F "$(sed -n 's/^ANE_STB_SHA256:STRING=//p' "$build/CMakeCache.txt")" formula.rb
    grep -F "$(sed -n 's/^ANE_STB_URL:STRING=//p' "$build/CMakeCache.txt")" formula.rb
    grep -q '^ *ENV\.O3$' formula.rb
    if grep '@[A-Z_0-9]*@' formula.rb; then fail "these were not filled in"; fi
    if command -v ruby >/dev/null; then ruby -c formula.rb; fi
}

"check_$2"
