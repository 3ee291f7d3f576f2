#!/bin/sh
# Prints the runtime's plan parser and executor as one piece of C with no external names, which
# `tune export --format c` puts into what it writes. The arguments are headers, and then sources.
set -eu

sed -n '/^typedef enum tune_status/,/^}/p; /^typedef enum tune_argument_type/,/^} tune_argument/p' \
    runtime/tune.h
for file; do
    case $file in
    *.h) sed -E '/^#(include|pragma once)/d
                 /^(static|typedef|enum|struct)/!s/^[a-z].*\(/static &/' "$file" ;;
    *) sed '/^#include/d' "$file" ;;
    esac
done
