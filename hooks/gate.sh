#!/bin/sh
# `gate.sh loop|prompt|edit SCRIPT` hands the event to SCRIPT, unless that hook is sure to have nothing to do.
# Every doubt starts Python. tests/hooks/test_gate.py checks that these paths match those in tfx_plugin.

case ${XDG_STATE_HOME-} in
    /*) state=$XDG_STATE_HOME/triflux ;;
    *) state=~/.local/state/triflux ;;
esac
session=${CLAUDE_CODE_SESSION_ID-}

has_runs() {
    set -- "$state/watchlist/$1"/*.json
    [ -e "$1" ]
}

state_may_hold_work() {
    # shellcheck disable=SC3028  # Git Bash sets OSTYPE, and Windows keeps the state elsewhere.
    case ${OSTYPE-} in msys* | cygwin*) return 0 ;; esac
    case $state in [!/]*) return 0 ;; esac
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

state_may_hold_work "$1" && exec python3 -I -S "${0%/*}/$2"
event=$(cat)
event_may_hold_work "$1" || exit 0
printf '%s\n' "$event" | python3 -I -S "${0%/*}/$2"
