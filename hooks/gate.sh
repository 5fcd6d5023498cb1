#!/bin/sh
# `gate.sh always|loop|runs|prompt|edit SCRIPT` hands the event to SCRIPT, unless that hook is sure to have nothing to do.
# Every doubt starts Python. tests/hooks/test_gate.py checks that these paths match those in tfx_plugin.

case ${XDG_STATE_HOME-} in
    /*) state=$XDG_STATE_HOME/triflux ;;
    *) state=~/.local/state/triflux ;;
esac
session=${CLAUDE_CODE_SESSION_ID-}

# shellcheck source=launcher/trusted_path.sh
. "${0%/*}/../launcher/trusted_path.sh"
find_trusted_path
callers_path=$PATH script=${0%/*}/$2
PATH=$_tfx_trusted

# Python gets the whole PATH, on which it looks for another tfx.
start_python() {
    rest=$PATH:
    while [ -n "$rest" ]; do
        python=${rest%%:*}/python3 rest=${rest#*:}
        [ -f "$python" ] && [ -x "$python" ] && PATH=$callers_path exec "$python" -I -S "$script"
    done
    echo "triflux: its hooks need a python3 on PATH outside the project" >&2
    exit 1
}

has_runs() {
    set -- "$state/watchlist/$1"/*.json
    [ -e "$1" ]
}

state_may_hold_work() {
    [ "$1" = always ] && return 0
    # shellcheck disable=SC3028  # Git Bash sets OSTYPE, and Windows keeps the state elsewhere.
    case ${OSTYPE-} in msys* | cygwin*) return 0 ;; esac
    case $state in [!/]*) return 0 ;; esac
    [ "$1" = runs ] && { has_runs running || has_runs ended; return; }
    [ -e "$state/loops/$session/loop.json" ] && return 0
    [ "$1" = prompt ] && { [ -e "$state/typed/$session" ] || has_runs running || has_runs ended; }
}

file_may_be_guarded() {
    # Within a JSON string these quotes would be escaped, so only the key fits. A path with an escape does not.
    path=$(printf '%s\n' "$event" | LC_ALL=C grep -o '"file_path":"/[^"\\]*"') || return 0
    path=${path#*:\"}
    path=${path%\"}
    case $path in */../*) return 0 ;; esac
    while [ -n "$path" ]; do
        [ -L "$path" ] && return 0
        path=${path%/*}
        [ -e "$path/.triflux/guarded-branches" ] && return 0
    done
    return 1
}

event_may_hold_work() {
    case $event in
        *"\"session_id\":\"$session\""*) [ "$1" = edit ] && file_may_be_guarded ;;
        *) return 0 ;;
    esac
}

state_may_hold_work "$1" && start_python
event=$(cat)
event_may_hold_work "$1" || exit 0
printf '%s\n' "$event" | start_python
