# Stands ahead of make, node, go or cargo on a check's PATH. The lines that reports.py puts above this name the program.
# shellcheck shell=sh disable=SC2154

# A version manager's shim searches PATH again, and must not come back here.
here="$folder/wrappers/$program"
rest=":$PATH:"
while :; do
    case $rest in
    *:"$here":*) rest="${rest%%:"$here":*}:${rest#*:"$here":}" ;;
    *) break ;;
    esac
done
rest=${rest#:}
PATH=${rest%:}

# The variable is gone inside a runner, whose tests may start runners of their own.
[ -n "${TFX_RESULTS-}" ] || exec "$program" "$@"

start_tests() {
    true 2>/dev/null >"$folder/$program.ran"
    unset TFX_RESULTS
    [ -z "${PYTEST_ADDOPTS-}" ] || PYTEST_ADDOPTS=${PYTEST_ADDOPTS%"${TFX_PYTEST_OPTION-}"}
}

case "$program ${1-} ${2-} ${3-} " in
"make "*)
    # `NAME ?= value` has no effect if NAME is set. Each runner has a second way to report.
    for name in PYTHONPATH NODE_OPTIONS; do
        grep -Eqs "${name}[[:space:]]*[?]=" GNUmakefile [Mm]akefile ./*.mk || continue
        case $name=$(printenv "$name") in
        "PYTHONPATH=$folder/reporters" | "NODE_OPTIONS=${TFX_NODE_PRELOAD-}") unset "$name" ;;
        esac
    done
    ;;
"node "*)
    case ${NODE_OPTIONS-} in
    *"${TFX_NODE_PRELOAD-}"*) ;;
    *) export NODE_OPTIONS="$TFX_NODE_PRELOAD ${NODE_OPTIONS-}" ;;
    esac
    ;;
"go test "* | "go -C "*" test " | "go -C="*" test "*)
    start_tests
    # The variable replaces what `go env -w` has stored.
    GOFLAGS="${GOFLAGS:-$(go env GOFLAGS 2>/dev/null)} -v"
    export GOFLAGS
    ;;
"cargo test "* | "cargo t "* | "cargo "[+-]*" test "*)
    start_tests
    # A quiet run prints a dot for each test, and no names.
    export CARGO_TERM_QUIET=false
    for word; do
        shift
        case $word in
        -q | --quiet) ;;
        *) set -- "$@" "$word" ;;
        esac
    done
    ;;
esac
exec "$program" "$@"
