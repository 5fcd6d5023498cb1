# shellcheck shell=sh
# Finds a Python that is new enough. Sourced by bin/tfx and scripts/dev, after trusted_path.sh.

# fail MESSAGE FIX [the user's arguments]. Neither text may need escaping in JSON.
fail() {
    _tfx_message=$1 _tfx_fix=$2
    shift 2
    for _tfx_word; do
        [ "$_tfx_word" = -- ] && break
        if [ "$_tfx_word" = --json ]; then
            printf '{"version": 1, "error": {"message": "%s", "fix": "%s"}}\n' "$_tfx_message" "$_tfx_fix"
            exit 1
        fi
    done
    printf 'error: %s\n  fix: %s\n' "$_tfx_message" "$_tfx_fix" >&2
    exit 1
}

# is_new_enough PYTHON [a further condition]
is_new_enough() {
    [ -x "$1" ] && "$1" -I -c "import sys; assert sys.version_info >= (3, 11); ${2-}" </dev/null >/dev/null 2>&1
}

# first_python [a further condition]
first_python() {
    for folder in $PATH; do
        for python in "$folder/python3" "$folder"/python3.[1-9][0-9] "$folder/python"; do
            is_new_enough "$python" "${1-}" && printf '%s\n' "$python" && return
        done
    done
    return 1
}

find_python() (
    find_trusted_path
    # shellcheck disable=SC2154  # From trusted_path.sh.
    PATH=$_tfx_trusted IFS=:
    # pyenv and asdf compile Python without its optimisations, and tfx then takes a third longer to start.
    case $PATH in */.pyenv/* | */.asdf/*)
        first_python "import ensurepip; assert '/.pyenv/' not in sys.base_prefix and '/.asdf/' not in sys.base_prefix" &&
            exit
        ;;
    esac
    first_python && exit
    python=$(cd / && uv python find --system --no-project '>=3.11' </dev/null 2>/dev/null) &&
        printf '%s\n' "$python"
)

# require_python [the user's arguments]. Sets _tfx_base_python.
require_python() {
    _tfx_base_python=$(find_python) ||
        fail "triflux needs Python 3.11 or newer, and none is on PATH outside the project" \
            "install one with your package manager, or with: uv python install" "$@"
}
