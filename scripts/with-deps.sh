#!/bin/sh
# Runs a command with what scripts/get-deps.sh has put under build/deps on its paths.
set -eu
TUNE_DEPS=$(cd "$(dirname "$0")/.." && pwd)/build/deps
PATH=$PATH:$TUNE_DEPS/usr/bin:$TUNE_DEPS/python/bin
PYTHONPATH=$TUNE_DEPS/python:$TUNE_DEPS/usr/lib/python3/dist-packages${PYTHONPATH:+:$PYTHONPATH}
machine=$(uname -m)-linux-gnu
LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$TUNE_DEPS/usr/lib/$machine:$TUNE_DEPS/lib/$machine
export TUNE_DEPS PATH PYTHONPATH LD_LIBRARY_PATH
exec "$@"
