#!/bin/bash
# Builds each ```c block of the manual as a whole program, with warnings as errors.
#
#   compile_blocks.sh COMPILER LIBRARY
set -euo pipefail
compiler=$1 library=$2
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A #line makes the compiler's messages point into the page.
awk -v work="$work" '
    /^ *```/ && file { close(file); file = ""; next }
    file { print > file }
    /^ *```c *$/ { file = work "/" (++blocks) ".c"; print "#line", FNR + 1, "\"" FILENAME "\"" > file }
' ./*.md docs/*.md

built=0 failed=0
for block in "$work"/*.c; do
    [ -f "$block" ] || break
    if "$compiler" -std=c11 -Wall -Wextra -Wpedantic -Werror -Iinclude "$block" "$library" -lm \
        -o "$work/program"; then
        built=$((built + 1))
    else
        failed=$((failed + 1))
    fi
done
echo "$built blocks built, $failed did not"
[ "$built" -gt 0 ] && [ "$failed" -eq 0 ]
