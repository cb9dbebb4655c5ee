# shellcheck shell=bash
# The stages of scripts/test.sh that build for another system or instruction set.
# shellcheck disable=SC2154

# The tests of code that is built once for each instruction set.
kernel_tests="cpu/kernels cpu/attention devices/sim/product base/numbers"

# Copies the headers of the libraries that are the same on every processor.
copy_library_headers() {
    local multiarch
    multiarch=/usr/include/$(cc -print-multiarch)
    mkdir -p "$1" &&
        cp -R /usr/include/{cjson,libexif,stb,pcre2.h,utf8proc.h,xxhash.h,zconf.h,zip.h,zipconf.h,zlib.h} \
            "$multiarch/curl" "$1"
}

# stub_source LIBRARY [PATTERN]: C that defines each matching function of a shared library, with an
# empty body. A build for another system links to such stubs in place of the real libraries.
stub_source() {
    nm -D --defined-only "$(cc -print-file-name="$1")" | awk -v pattern="${2:-}" '
        $2 == "T" && $3 ~ pattern { sub(/@.*/, "", $3); print "void " $3 "(void) {}" }' | sort -u
}

# stub_dylib FILE: builds the C on standard input as a library for arm64 macOS.
stub_dylib() {
    cat >"$1.c" && "$ZIG" cc -target aarch64-macos.13.0 -shared "$1.c" -o "$1" && rm "$1.c"
}

# zig has only Apple's libSystem, so the other libraries are stubs beside the real headers. The
# header of cmocka is that of version 2, which Homebrew ships.
make_mac_root() {
    local root=$1 library accelerate=$1/System/Library/Frameworks/Accelerate.framework
    mkdir -p "$root/lib" "$accelerate/Headers" && copy_library_headers "$root/include" &&
        cp "$tools"/zig/include/cmocka*.h "$root/include" || return
    for library in cjson curl exif pcre2-8 utf8proc xxhash z zip; do
        stub_source lib$library.so | stub_dylib "$root/lib/lib$library.dylib" || return
    done
    stub_source "$tools/zig/lib/libcmocka.so" | stub_dylib "$root/lib/libcmocka.dylib" &&
        printf 'void %s(void) {}\n' iconv iconv_open iconv_close | stub_dylib "$root/lib/libiconv.dylib" &&
        cp tests/emulated/iconv.h "$root/include" &&
        cp tests/emulated/Accelerate.h "$accelerate/Headers" &&
        cp tests/emulated/Accelerate.tbd "$accelerate"
}

build_for_mac() {
    local root=$PWD/$checks/macos-root
    export ZIG=$tools/zig/bin/zig ZIG_GLOBAL_CACHE_DIR=$tools/zig-cache
    make_mac_root "$root" &&
        build "$checks/macos" all -DCMAKE_FIND_ROOT_PATH="$root" -DCMAKE_PREFIX_PATH=/ \
            -DCMAKE_BUILD_TYPE=None --toolchain cmake/toolchains/macos-zig.cmake \
            -DCMAKE_C_FLAGS="-O0 -fno-sanitize=all -F$root/System/Library/Frameworks" &&
        [ "$(od -An -tx1 -N8 "$checks/macos/ane-train" | tr -d ' ')" = cffaedfe0c000001 ] && # arm64 Mach-O
        grep -qF -- '-Wl,-rpath,' "$checks/macos/generated/ane_train.pc"
}

stage_macos() {
    if is_mac || ! has micromamba; then
        note_skip "macos: the cross-build needs Linux and micromamba"
    elif check zig conda_tool zig zig=0.15.2 cmocka=2; then
        check "the build for arm64 macOS" build_for_mac || true
    fi
}

# Unpacks Debian's arm64 libraries into a folder. With lists of its own, apt leaves the system alone.
# The kernels' tests call neither libcurl nor libzip, which need many more libraries, so these two
# are stubs.
make_arm64_root() (
    root=$1
    if [ -f "$root/complete" ]; then exit; fi
    mkdir -p "$root/apt/lists/partial" && cd "$root/apt" || exit
    apt=(apt-get -qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" -o Acquire::Retries=3
        -o Dir::State::status=/dev/null -o APT::Architecture=arm64 -o APT::Architectures=arm64)
    "${apt[@]}" update
    "${apt[@]}" download libcjson1 libcjson-dev libcmocka0 libcmocka-dev libexif-dev libpcre2-dev \
        libutf8proc-dev libxxhash-dev zlib1g-dev || exit
    for package in ./*.deb; do dpkg-deb --extract "$package" "$root" || exit; done
    # Without the links to shared libraries that were not unpacked, the archives are used.
    find "$root/usr/lib" -xtype l -delete
    rm -f "$root"/usr/lib/*/libz.so
    copy_library_headers "$root/usr/include" || exit
    for library in curl zip; do
        stub_source lib$library.so '^(curl|zip)_' |
            aarch64-linux-gnu-gcc -x c -c - -o $library.o &&
            ar rcs "$root/usr/lib/aarch64-linux-gnu/lib$library.a" $library.o || exit
    done
    touch "$root/complete"
)

# shellcheck disable=SC2086  # A list of words.
stage_neon() {
    if ! grep -qsx ID=debian /etc/os-release || [ "$(uname -m)" != x86_64 ]; then
        note_skip "neon: the emulated tests need Debian on x86-64"
        return
    fi
    local root=$PWD/$checks/arm64-root
    set -- $kernel_tests
    check "arm64 libraries" make_arm64_root "$root" || return 0
    check "neon: build" build $checks/neon "$(programs_of "$@")" -DCMAKE_FIND_ROOT_PATH="$root" \
        -DCMAKE_BUILD_TYPE=None -DANE_TRAIN_INSTALL=OFF -DANE_TRAIN_BLAS=OFF \
        --toolchain cmake/toolchains/linux-arm64.cmake || return 0
    run_tests neon $checks/neon -R "$(pattern_of "$@")"
}

# shellcheck disable=SC2086
stage_avx512() {
    if grep -qsw avx512vl /proc/cpuinfo; then
        echo "This CPU has AVX-512, so the tests stage runs those kernels."
        return
    fi
    if ! grep -qsw avx2 /proc/cpuinfo || ! has micromamba; then
        note_skip "avx512: the emulated tests need Linux, AVX2 and micromamba"
        return
    fi
    set -- $kernel_tests
    check SIMDe conda_tool simde simde=0.8.2 || return 0
    check "avx512: build" build $checks/avx512 "$(programs_of "$@")" -DCMAKE_BUILD_TYPE=None \
        -DANE_TRAIN_SIMDE="$tools/simde/include" -DANE_TRAIN_INSTALL=OFF || return 0
    run_tests avx512 $checks/avx512 -R "$(pattern_of "$@")"
}
