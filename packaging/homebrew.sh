#!/bin/bash
# Installs ane-train with Homebrew, from a tarball of the source or else from this checkout.
#
#   packaging/homebrew.sh [TARBALL]            installs it, through the local tap local/ane-train
#   packaging/homebrew.sh --formula TARBALL    only prints the formula
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
tap=local/ane-train

fail() {
    echo "homebrew.sh: $*" >&2
    exit 1
}

print_formula() {
    [ -f "$1" ] || fail "$1 is not a file"
    local path url checksum version
    path=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
    url=file://$(printf %s "$path" | sed 's/%/%25/g; s/ /%20/g; s/#/%23/g; s/&/%26/g; s/|/%7C/g')
    checksum=$( (shasum -a 256 2>/dev/null || sha256sum) <"$path" | cut -d' ' -f1)
    version=$(sed -n 's/^#define ANE_VERSION_[A-Z]* //p' "$source/include/ane_train/status.h" |
        paste -sd. -)
    sed -e "s|@URL@|$url|; s|@SHA256@|$checksum|; s|@VERSION@|$version|" \
        -e "s|@STB_URL@|$(grep -o 'https://.*stb_image.h' "$source/cmake/stb.cmake")|" \
        -e "s|@STB_SHA256@|$(grep -oE '[0-9a-f]{64}' "$source/cmake/stb.cmake")|" \
        "$source/packaging/ane-train.rb.in"
}

case $#:${1:-} in
    2:--formula) print_formula "$2" && exit ;;
    0: | 1:[!-]*) ;;
    *) echo "usage: packaging/homebrew.sh [TARBALL] | --formula TARBALL" >&2 && exit 2 ;;
esac
command -v brew >/dev/null || fail "Homebrew is missing: see https://brew.sh"
[ $# -eq 0 ] || [ -f "$1" ] || fail "$1 is not a file"

# Homebrew takes formulae only from a tap. The tarball stays in it, for `brew reinstall`.
folder=$(brew --repository $tap)
[ -d "$folder" ] || brew tap-new --no-git $tap
tarball=$folder/ane-train.tar.gz
if [ $# -eq 1 ]; then
    cp "$1" "$tarball"
else
    (cd "$source" && COPYFILE_DISABLE=1 tar -czf "$tarball" CMakeLists.txt LICENSE README.md \
        ane_train cli cmake datasets docs examples include models optim)
fi
mkdir -p "$folder/Formula"
print_formula "$tarball" >"$folder/Formula/ane-train.rb"

# An earlier tarball of the same version may be in Homebrew's cache.
rm -f "$(brew --cache --build-from-source $tap/ane-train)"
action=install
if brew list --formula $tap/ane-train >/dev/null 2>&1; then action=reinstall; fi
brew $action --build-from-source $tap/ane-train
