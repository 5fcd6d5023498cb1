#!/bin/sh
# The Node triflux's routing script, as a face on tfx runs: see docs/node-triflux.md.
exec "$(dirname -- "$(readlink -f -- "$0")")/tfx" route-sh "$@"
