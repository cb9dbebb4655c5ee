# shellcheck shell=bash
# The stages of scripts/test.sh, which sets $stages and $strict.
# shellcheck disable=SC2154,SC2034

all_stages="format scripts macos neon avx512 tidy tests peers asan tsan install"
every_stage="$all_stages thorough"
if is_mac; then all_stages="tests asan install"; fi

checks=build-checks # Holds every build but the plain one, and the tools that are fetched.
tools=$PWD/$checks/tools

wanted() {
    is_in "$1" "$stages"
}

# Set-up

debian_packages() {
    echo libcmocka-dev gobjc libgnustep-base-dev locales libopenmpi-dev openmpi-bin
    if wanted install; then echo clang g++ git pkg-config dpkg-dev file; fi
    if wanted format; then echo clang-format; fi
    if wanted scripts; then echo shellcheck; fi
    if wanted tidy; then echo clang-tidy; fi
    if wanted neon && [ "$(uname -m)" = x86_64 ]; then
        echo gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
    fi
}

# The tests of decimal commas need a German locale, and skip without one. A private one will not
# do: with LOCPATH set, glibc's newlocale() leaks, which fails the tests under ASan.
# It changes the system, so the plain test command does without.
provide_locale() {
    if [ "$strict" = OFF ] || is_mac || ! has localedef || locale -a | grep -i '^de_DE\.utf' >/dev/null; then return; fi
    say "Adding the locale de_DE.UTF-8"
    as_root localedef -i de_DE -f UTF-8 de_DE.UTF-8 || true
}

# conda_tool NAME PACKAGE...: installs the packages from conda-forge into $tools/NAME, once.
conda_tool() {
    local folder=$tools/$1
    shift
    if [ "$(cat "$folder/packages" 2>/dev/null)" = "$*" ]; then return; fi
    for _ in 1 2 3; do
        rm -rf "$folder"
        if micromamba create -y -q -p "$folder" -c conda-forge "$@"; then
            echo "$*" >"$folder/packages"
            return
        fi
        sleep 5
    done
    return 1
}

# These packages check the product, which needs none of them. conda-forge has no coremltools.
install_python() {
    conda_tool python python=3.12 pip numpy=2 mypy=1 onnx=1.21 'onnxruntime=1.24=*cpu*' \
        pytorch-cpu=2.10 torchvision transformers=5 peft timm pillow scikit-learn &&
        "$tools/python/bin/python" -m pip install --quiet coremltools==9.0
}

provide_python() {
    if ! has micromamba; then
        note_skip "$1: needs micromamba"
        return 1
    fi
    check "Python for $1" install_python
}

set_up() {
    local formulae=cmocka
    if wanted install; then formulae+=" pkgconf"; fi
    install_packages "$(debian_packages)" "$formulae"
    mkdir -p "$tools"
    provide_locale
}

# Building

# build FOLDER TARGETS [CMAKE OPTION...]
# shellcheck disable=SC2086  # TARGETS is a list of words.
build() {
    local folder=$1 targets=$2 keep_going=-k
    shift 2
    cmake -S . -B "$folder" --log-level=WARNING -DANE_TRAIN_TESTS=ON -DANE_TRAIN_WERROR="$strict" \
        "$@" || return
    if [ -f "$folder/build.ninja" ]; then keep_going=-k0; fi
    cmake --build "$folder" --target $targets -- $keep_going | sed '/^\[[0-9 /%]*\] /d'
}

build_release() {
    echo "Building in build/"
    check "build" build build all
}

# The program of each test that is named AREA/NAME, and a pattern that picks those tests.
programs_of() {
    printf 'test_%s ' "$@" | tr / _
}

pattern_of() {
    local IFS='|'
    echo "^($*)\$"
}

# The names of the tests in these source files.
tests_in() {
    printf '%s\n' "$@" | sed 's|^tests/||; s|/test_|/|; s|\.c$||'
}

# Stages

# Prints a pattern that picks the tests which run Python.
# shellcheck disable=SC2046  # These are lists of words.
peer_tests() {
    pattern_of $(tests_in $(grep -rl --include='test_*.c' python_or_skip tests))
}

stage_tests() {
    build_release || return 0
    if [ "$strict" = ON ] && ! is_mac && has apt-get; then
        check "the stand-in framework and the MPI example were built" \
            ls build/tests/ane-train-standin build/tests/test_mpi_data_parallel || true
    fi
    if wanted peers && has micromamba; then set -- -E "$(peer_tests)"; fi
    run_tests tests build "$@"
}

# Checks the product against coremltools, ONNX Runtime, transformers, PEFT and timm, with real
# pretrained models too.
stage_peers() {
    wanted tests || build_release || return 0
    provide_python peers || return 0
    ANE_TRAIN_PYTHON=$tools/python/bin/python ANE_TRAIN_REAL_MODELS=1 \
        run_tests peers build -R "$(peer_tests)"
}

# The same tests at their full sizes, which take too long for every push.
stage_thorough() {
    build_release || return 0
    ANE_TRAIN_THOROUGH=1 run_tests thorough build --timeout 3600
}

stage_install() {
    wanted tests || build_release || return 0
    local name
    for name in $(tests/install/check.sh --list); do
        check "install: $name" tests/install/check.sh build "$name" || true
    done
}

find_code() {
    find . \( -path './build*' -o -path ./runs -o -path './.*' \) -prune -o "$@" -print0
}

format_all() {
    find_code -name '*.[chm]' | xargs -0 clang-format --dry-run -Werror
}

stage_format() {
    check clang-format format_all || true
}

# The types of the peers' packages are left unread, since they take minutes to load.
type_check_all() {
    "$tools/python/bin/mypy" --strict --ignore-missing-imports --cache-dir $checks/mypy \
        --config-file bench/mypy.ini bench
}

shellcheck_all() {
    find_code -name '*.sh' | xargs -0 shellcheck -x .ci/run
}

stage_scripts() {
    check shellcheck shellcheck_all || true
    if provide_python mypy; then check mypy type_check_all || true; fi
}

# Kernel files are compiled once for each instruction set. One look, at the AVX2 or NEON build, is
# as much as the time allows.
tidy_all() {
    local folder=$checks/tidy
    cmake -S . -B $folder -DANE_TRAIN_TESTS=ON -DCMAKE_BUILD_TYPE=None >/dev/null &&
        awk '
            /^\{/ { entry = "" }
            /^[{ ]/ { entry = entry $0 "\n" }
            /^\}/ && entry !~ /ANE_BUILD_(PORTABLE|AVX512)|generated\/|objective-c/ {
                printf "%s%s}\n", count++ ? "," : "[", entry
            }
            END { print "]" }
        ' $folder/compile_commands.json >$folder/chosen.json &&
        mv $folder/chosen.json $folder/compile_commands.json &&
        sed -n 's/^ *"file": "\([^"]*\)".*/\1/p' $folder/compile_commands.json | sort -u |
        tr '\n' '\0' | xargs -0 -n 4 -P "$cores" clang-tidy -p $folder --quiet 2>&1 |
        sed '/ generated\.$/d'
}

stage_tidy() {
    check clang-tidy tidy_all || true
}

# sanitized NAME SANITIZERS OPTIMISATION TARGETS [CTEST OPTION...]
sanitized() {
    local name=$1 sanitizers=$2 level=$3 targets=$4 launcher=env
    shift 4
    # Older sanitizers crash at random where the kernel spreads addresses widely, as newer ones do.
    if setarch "$(uname -m)" -R true 2>/dev/null; then launcher="setarch $(uname -m) -R"; fi
    echo "Building in $checks/$name/"
    check "$name: build" build "$checks/$name" "$targets" -DANE_TRAIN_SANITIZE="$sanitizers" \
        -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS="$level -g1" -DANE_TRAIN_INSTALL=OFF || return 0
    run_tests "$name" "$checks/$name" "$@"
}

# The tests that are left out take long, and mostly repeat the paths of others with more numbers.
stage_asan() {
    sanitized asan address,undefined -O1 all -E "$(pattern_of examples/papers runtime/quirks standin/doctor)"
}

# shellcheck disable=SC2046  # A list of words.
stage_tsan() {
    set -- $(tests_in tests/cpu/test_*.c tests/devices/test_queue.c)
    sanitized tsan thread -O0 "$(programs_of "$@")" -R "$(pattern_of "$@")"
}
