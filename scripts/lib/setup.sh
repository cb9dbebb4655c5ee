# shellcheck shell=bash
# Set-up for the scripts in the folder above, which source it. Written for bash 3.2 and BSD tools.

say() {
    printf '\n==> %s\n' "$*"
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null 2>&1
}

is_mac() {
    [ "$(uname -s)" = Darwin ]
}

cores=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$cores}

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing.
apt_install() {
    local package missing=()
    for package in "$@"; do
        case $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) in
            *[ih]i\ *) ;;
            *) missing+=("$package") ;;
        esac
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    [ "$(id -u)" -eq 0 ] || has sudo ||
        die "there is no sudo. As root, run: apt-get update && apt-get install ${missing[*]}"
    say "Installing ${missing[*]}"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3
        -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0)
    # One unreachable source fails the update, though it may have none of these packages.
    as_root "${apt[@]}" update || true
    as_root "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
        die "could not install ${missing[*]}"
}

# Installs those of the named formulae that are missing.
brew_install() {
    local formula missing=()
    for formula in "$@"; do
        case $formula in cmake | ninja) if has "$formula"; then continue; fi ;; esac
        brew list --formula "$formula" >/dev/null 2>&1 || missing+=("$formula")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    say "Installing ${missing[*]}"
    if [ "$(id -u)" -ne 0 ]; then
        brew install "${missing[@]}"
    elif [ -n "${SUDO_USER:-}" ]; then
        sudo -H -u "$SUDO_USER" "$(command -v brew)" install "${missing[@]}"
    else
        die "Homebrew does not run as root. As its owner, run: brew install ${missing[*]}"
    fi
}

prepare_mac() {
    if [ "$(sysctl -n sysctl.proc_translated 2>/dev/null)" = 1 ]; then
        die "this shell runs under Rosetta, so it would build for Intel and miss the Neural" \
            "Engine. Run: arch -arm64 /bin/bash $0"
    fi
    if ! xcode-select -p >/dev/null 2>&1 || ! xcrun --find cc >/dev/null 2>&1; then
        die "Xcode's command line tools are missing. Run: xcode-select --install"
    fi
    # On Apple silicon a Homebrew in /usr/local is the Intel one, whose libraries would not link.
    if [ "$(uname -m)" = arm64 ] && [ -x /opt/homebrew/bin/brew ]; then
        PATH=/opt/homebrew/bin:$PATH
    fi
    has brew || die "Homebrew is missing: install it from https://brew.sh"
    local prefix
    prefix=$(brew --prefix)
    if [ "$(uname -m)" = arm64 ] && [ "$prefix" = /usr/local ]; then
        die "the only Homebrew here is the Intel one. Install the native one from https://brew.sh"
    fi
    export CMAKE_PREFIX_PATH=$prefix${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
}

# Installs what building needs, and then more: install_packages "DEBIAN..." "HOMEBREW..."
# shellcheck disable=SC2086  # Both are lists of words.
install_packages() {
    if is_mac; then
        prepare_mac
        brew_install cmake ninja cjson libexif libzip pcre2 utf8proc xxhash $2
    elif has apt-get; then
        apt_install gcc libc6-dev cmake ninja-build ca-certificates libcjson-dev \
            libcurl4-openssl-dev libexif-dev libopenblas-openmp-dev libpcre2-dev libstb-dev \
            libutf8proc-dev libxxhash-dev libzip-dev zlib1g-dev $1
    else
        say "This system has neither apt nor Homebrew, so nothing is installed (docs/install.md)"
        has cmake || die "CMake is missing"
    fi
    # A build folder that exists keeps its own generator.
    if has ninja; then export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi
}
