# shellcheck shell=sh
# Workers write in the project, so an activated .venv/bin there may hold any program. This is the rule of
# `split_search_path` in tfx_plugin/state/paths.py, for use before Python runs. It starts no process.

# Sets _tfx_project to the top of the repository around $1, or else to $1. The home folder is no project.
find_project() {
    _tfx_project=/dev/null _tfx_up=$1
    while :; do
        case $_tfx_up in /?*) ;; *) return ;; esac
        case ${HOME-}/ in "$_tfx_up"/*) return ;; esac
        _tfx_project=$1
        [ -e "$_tfx_up/.git" ] && _tfx_project=$_tfx_up && return
        _tfx_up=${_tfx_up%/*}
    done
}

is_in_project() {
    _tfx_up=${1%/}
    while [ -n "$_tfx_up" ]; do
        # shellcheck disable=SC3013  # dash, bash and BusyBox all have -ef, which sees through links.
        if [ "$_tfx_up" -ef "$_tfx_project" ] || [ "$_tfx_up" -ef "$_tfx_session_project" ]; then return 0; fi
        _tfx_up=${_tfx_up%/*}
    done
    return 1
}

# Sets _tfx_trusted to PATH without its relative folders and those in the project.
find_trusted_path() {
    find_project "${CLAUDE_PROJECT_DIR-}"
    _tfx_session_project=$_tfx_project
    find_project "$PWD"
    _tfx_trusted=/dev/null _tfx_rest=$PATH:
    while [ -n "$_tfx_rest" ]; do
        _tfx_folder=${_tfx_rest%%:*} _tfx_rest=${_tfx_rest#*:}
        case $_tfx_folder in /*) is_in_project "$_tfx_folder" || _tfx_trusted=$_tfx_trusted:$_tfx_folder ;; esac
    done
}
