#!/bin/bash
# Installs what is missing, builds, and runs the tests.
#
#   scripts/test.sh            the tests
#   scripts/test.sh --all      all stages but thorough, with warnings as errors: what CI runs
#   scripts/test.sh STAGE...   some of them, likewise
#
# Stages: format scripts macos neon avx512 tidy tests peers asan tsan install thorough.
# CONTRIBUTING.md says what each checks.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/lib/setup.sh
. scripts/lib/setup.sh
# shellcheck source=scripts/lib/tally.sh
. scripts/lib/tally.sh
# shellcheck source=scripts/lib/stages.sh
. scripts/lib/stages.sh
# shellcheck source=scripts/lib/cross.sh
. scripts/lib/cross.sh

strict=ON
case ${1:-} in
    "") strict=OFF stages=tests ;;
    --all) stages=$all_stages ;;
    -h | --help) sed -n '2,9s/^# \{0,1\}//p' scripts/test.sh && exit ;;
    *) stages=$* ;;
esac
for stage in $stages; do
    if ! is_in "$stage" "$every_stage"; then
        echo "test.sh: \"$stage\" is not one of the stages: $every_stage" >&2
        exit 2
    fi
done

timed set_up
for stage in $stages; do
    say "Stage: $stage"
    timed "stage_$stage"
done
summarise
