#!/bin/bash
# Runs the parsers under libFuzzer, ASan and UBSan, one after another.
#
#   scripts/fuzz.sh [-t SECONDS] [NAME...]
#
# NAME picks tests/fuzz/fuzz_NAME.c; the default is all of them, for 600 seconds each. The corpus,
# the log and any failing input stay in build-fuzz/runs/NAME. It needs a clang that has libFuzzer,
# which Xcode's lacks: on a Mac, install Homebrew's llvm and set CC to its clang.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=600
while getopts t: flag; do
    case $flag in
        t) seconds=$OPTARG ;;
        *) echo "usage: scripts/fuzz.sh [-t SECONDS] [NAME...]" >&2 && exit 2 ;;
    esac
done
shift $((OPTIND - 1))
if [ $# -eq 0 ]; then
    for source in tests/fuzz/fuzz_*.c; do
        name=${source#tests/fuzz/fuzz_}
        set -- "$@" "${name%.c}"
    done
fi

build='build-fuzz'
cmake -S . -B $build -DCMAKE_C_COMPILER="${CC:-clang}" -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_C_FLAGS='-O1 -g' -DANE_TRAIN_TESTS=ON \
    -DANE_TRAIN_SANITIZE=address,undefined,fuzzer-no-link >/dev/null

failed=0
for name in "$@"; do
    cmake --build $build --parallel 2 --target "fuzz_$name" "libfuzzer_$name" >/dev/null
    run=$build/runs/$name
    "$build/tests/fuzz_$name" --seeds "$run/corpus"
    if "$build/tests/libfuzzer_$name" "$run/corpus" -max_total_time="$seconds" -timeout=60 \
        -malloc_limit_mb=1024 -artifact_prefix="$run/" 2>"$run/log"; then
        echo "$name: $(tail -n 1 "$run/log")"
    else
        tail -n 60 "$run/log"
        echo "$name: FAILED; see $run"
        failed=1
    fi
done
exit $failed
