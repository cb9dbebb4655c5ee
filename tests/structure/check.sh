#!/bin/bash
# Checks the layout of docs/architecture.md in the source tree at ROOT: includes point one way, and
# no two headers define the same type name. Prints each violation, and fails if there is one.
#
#   tests/structure/check.sh ROOT
set -euo pipefail
cd "$1"

# Each line names a folder, and then the other folders whose headers it may include. It may also
# include whatever those may.
allowed='
ane_train/base
ane_train/graph ane_train/base
ane_train/mil ane_train/base
ane_train/cpu ane_train/graph
ane_train/compiler ane_train/graph ane_train/mil
ane_train/devices ane_train/mil
ane_train/runtime ane_train/compiler ane_train/devices ane_train/cpu
ane_train/cost ane_train/compiler
ane_train/session ane_train/runtime ane_train/cost
ane_train/diagnostics ane_train/session
datasets ane_train/base ane_train/graph
models datasets ane_train/diagnostics
optim models
cli ane_train/base
examples
'

sources() {
    find ane_train datasets models optim cli examples include -name "$1" | sort
}

wrong_includes() {
    # shellcheck disable=SC2046  # The paths have no spaces.
    ALLOWED=$allowed awk '
        function folder_of(path, parts) {
            split(path, parts, "/")
            return parts[1] == "ane_train" ? parts[1] "/" parts[2] : parts[1]
        }
        BEGIN {
            rows = split(ENVIRON["ALLOWED"], row, "\n")
            for (r = 1; r <= rows; r++) {
                count = split(row[r], names, " ")
                if (count > 0) reach[names[1]] = " " names[1] " "
                for (i = 2; i <= count; i++) reach[names[1]] = reach[names[1]] reach[names[i]]
            }
        }
        /^# *include +("|<(ane_train|datasets|models|optim|cli|tests)\/)/ && FILENAME !~ /^include/ {
            split($0, quoted, /["<>]/)
            if (quoted[2] ~ /\.\./ || !index(reach[folder_of(FILENAME)], " " folder_of(quoted[2]) " "))
                print FILENAME ":" FNR ": " folder_of(FILENAME) " may not include " quoted[2]
        }
    ' $(sources '*.[ch]')
}

# This relies on clang-format's layout, in which a definition's first and last lines are not
# indented. A line such as "typedef struct name name;" only declares the type.
repeated_types() {
    # shellcheck disable=SC2046
    awk '
        function define(text) {
            sub(/[^A-Za-z0-9_]+$/, "", text)
            sub(/.*[^A-Za-z0-9_]/, "", text)
            if (text in home && home[text] != FILENAME)
                print FILENAME ":" FNR ": the type " text " is also defined in " home[text]
            else
                home[text] = FILENAME
        }
        { sub(/ *\/\/.*/, ""); sub(/ __attribute__.*;/, ";"); sub(/\[.*\];$/, ";") }
        /^typedef (struct|union) [a-z_0-9]+ [a-z_0-9]+;/ { next }
        /^(struct|union) [a-z_0-9]+ \{/ || /^\} [a-z_0-9]+;/ { define($0); next }
        /^typedef [^{]*\(\*/ { sub(/\).*/, ""); define($0); next }
        /^typedef [^{]*\(/ { sub(/\(.*/, ""); define($0); next }
        /^typedef .*;$/ { define($0) }
    ' $(sources '*.h')
}

violations=$(wrong_includes && repeated_types)
[ -z "$violations" ] || { echo "$violations" && exit 1; }
