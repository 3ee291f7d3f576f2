#!/bin/sh
# Prints a C file that holds the given files as strings.
#   embed.sh symbols FILE...   db/schema.sql becomes embedded_db_schema_sql
#   embed.sh table FILE...     embedded_files lists each path and its contents
set -eu
mode=$1
shift

bytes() {
    od -An -v -tx1 "$1" | sed 's/ /\\x/g; s/.*/"&"/'
}

if [ "$mode" = table ]; then
    echo 'const char *const embedded_files[] = {'
    for file; do
        echo "\"$file\","
        bytes "$file"
        echo '"",'
    done
    echo '0};'
else
    for file; do
        echo "const char embedded_$(printf %s "$file" | tr -c 'a-z0-9' _)[] ="
        bytes "$file"
        echo '"";'
    done
fi
