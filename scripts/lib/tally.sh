# shellcheck shell=bash
# Counts what passed, for scripts/test.sh. A failure never stops the run, so one run shows them all.

passed=0 failed=0 skipped=0 notes="" times=""

is_in() {
    case " $2 " in *" $1 "*) ;; *) return 1 ;; esac
}

note_failure() {
    failed=$((failed + 1))
    notes+="FAILED   $*"$'\n'
}

note_skip() {
    skipped=$((skipped + 1))
    notes+="skipped  $*"$'\n'
}

# check NAME COMMAND...: counts one check, and shows what it printed only if it fails.
check() {
    local name=$1 output
    shift
    if output=$("$@" 2>&1); then
        passed=$((passed + 1))
        echo "ok      $name"
    else
        printf '%s\nFAILED  %s\n' "$output" "$name"
        note_failure "$name"
        return 1
    fi
}

# run_tests NAME BUILD [CTEST OPTION...]: counts each test program, and each case that was skipped.
# The caller may set $launcher to a command that runs ctest.
run_tests() {
    local name=$1 build=$2 status=0 failed_before=$failed result test
    shift 2
    local report=$PWD/$build/tests.xml
    rm -f "$report"
    ${launcher:-env} ctest --test-dir "$build" --parallel "$CMAKE_BUILD_PARALLEL_LEVEL" --output-on-failure \
        --no-tests=error --timeout 600 --test-output-size-passed 1000000 \
        --output-junit "$report" "$@" </dev/null || status=$?
    touch "$report"
    while read -r result test; do
        case $result in
            run) passed=$((passed + 1)) ;;
            skipped) note_skip "$name: $test" ;;
            *) note_failure "$name: $test" ;;
        esac
    done < <(awk -F'"' '
        /<testcase / { test = $2; print (/status="run"/ ? "run" : "failed"), test }
        /^\[  SKIPPED \] [a-z]/ && !seen[test $0]++ { print "skipped", test, substr($0, 14) }
    ' "$report")
    if [ $status -ne 0 ] && [ "$failed" -eq "$failed_before" ]; then note_failure "$name: ctest"; fi
}

timed() {
    local TIMEFORMAT='%0R %0U %0S' record wall user system
    record=$(mktemp)
    { time "$1" 2>&3; } 3>&2 2>"$record"
    read -r wall user system <"$record"
    rm "$record"
    times+=$(printf '%-8s %4d s, %4d s of CPU' "${1#stage_}" "$wall" $((user + system)))$'\n'
}

summarise() {
    say "Summary, after $SECONDS s"
    printf '%s%s' "$times" "$notes"
    if [ $skipped -gt 0 ]; then
        echo "$passed passed, $failed failed, $skipped skipped"
    else
        echo "$passed passed, $failed failed"
    fi
    [ $failed -eq 0 ]
}
