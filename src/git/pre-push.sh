#!/bin/sh
# Stops a push of a lane's unreviewed work. `twogate init --uninstall --hooks` removes this file.

[ "${CL_GIT_GUARD-}" = 0 ] && exit 0
# This directory of hooks may serve other repositories and other people.
[ -d "$(git rev-parse --git-common-dir)/twogate/lanes" ] || exit 0
# An editor does not always have the PATH of a shell.
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
if ! command -v twogate >/dev/null; then
    echo 'error: this repository has lanes, and twogate is not on the PATH' >&2
    echo "hint: install twogate, or remove $0 if you no longer use it" >&2
    exit 2
fi
exec twogate guard pre-push "$@"
