#!/bin/bash
# Runs the scripts' Mac paths with mocks of the Mac's commands, which log what they are asked.
set -euo pipefail
source=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/bin"

mock() {
    printf '#!/bin/sh\necho "%s $*" >>"%s/log"\n%s\n' "$1" "$work" "$2" >"$work/bin/$1"
    chmod +x "$work/bin/$1"
}

# expect STATUS TEXT SCRIPT: the script ends so, having printed the text or logged it.
expect() {
    local status=0
    : >"$work/log"
    PATH=$work/bin:$PATH "$source/$3" >>"$work/log" 2>&1 || status=$?
    if [ $status -ne "$1" ] || ! grep -q "$2" "$work/log"; then
        cat "$work/log"
        echo "$3 ended with $status; expected $1 and \"$2\""
        exit 1
    fi
}

# shellcheck disable=SC2016  # The mocks expand these.
mock uname 'if [ "$1" = -m ]; then echo arm64; else echo Darwin; fi'
mock id 'echo 501'
mock xcrun true
mock ninja true
mock cmake 'exit 7' # Set-up is over once a script gets this far.

mock sysctl 'echo 1'
expect 1 'Rosetta.*arch -arm64' scripts/quickstart.sh
mock sysctl 'echo 0'
mock xcode-select false
expect 1 'xcode-select --install' scripts/test.sh
mock xcode-select true
mock brew 'echo /usr/local'
expect 1 'the Intel one' scripts/quickstart.sh

mock brew "case \$* in
    --prefix) echo /opt/homebrew ;;
    'list --formula xxhash') ;;
    list*) false ;;
    --repository*) echo '$work/a tap' ;;
    --cache*) echo '$work/cached' ;;
    tap-new*) mkdir '$work/a tap' ;;
esac"
expect 7 '^brew install cjson libexif libzip pcre2 utf8proc$' scripts/quickstart.sh
expect 1 '^brew install cjson libexif libzip pcre2 utf8proc cmocka$' scripts/test.sh
expect 0 '^brew install --build-from-source local/ane-train/ane-train$' packaging/homebrew.sh
grep -q 'url "file:///.*/a%20tap/ane-train.tar.gz"' "$work/a tap/Formula/ane-train.rb"

# The tarball that Homebrew gets has all that the build refers to.
tar -xzf "$work/a tap/ane-train.tar.gz" -C "$work"
cmake -S "$work" -B "$work/build" -DANE_TRAIN_EXAMPLES=OFF >/dev/null
