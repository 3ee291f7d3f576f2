#!/bin/sh
# Writes the man page from the help of the command that it is given.
set -eu
tune=$1

escaped() {
    sed 's/\\/\\e/g; s/-/\\-/g'
}

# Turns the lines "  --flag VALUE   help" into tagged paragraphs.
flags() {
    escaped | sed -n 's/^  \(\\-\\-[^ ]*\) \([^ ]*\)  *\(.*\)/.TP\n\\fB\1\\fR \\fI\2\\fR\n\3/p'
}

cat <<EOF
.TH TUNE 1 "" "$("$tune" --version)"
.SH NAME
tune \\- generate, verify and keep the fastest CUDA kernels for your shapes and GPU
.SH SYNOPSIS
.nf
$("$tune" --help | sed -n '/^OP is/q; s/^  \(tune .*\)/\1/p' | escaped)
.fi
.SH OPERATIONS
A size is a number, or a range such as 1..64 that one kernel must serve.
EOF
for op in $("$tune" --help | sed -n '/^OP is/,/^$/s/^  \([a-z0-9]*\) .*/\1/p'); do
    echo ".SS $op"
    "$tune" --help | sed -n "s/^  $op  *//p" | escaped
    "$tune" "$op" --help | sed -n "/^$op: /,\$p" | flags
done

echo '.SH FLAGS'
echo '.SS tune OP'
"$tune" kernel --help | flags
"$tune" --help | sed -n '/^OP is/q; s/^  tune \(\(db \)\?[a-z][a-z]*\).*/\1/p' | while read -r command; do
    echo ".SS tune $command"
    # shellcheck disable=SC2086 # one word or two
    "$tune" $command --help | flags
done

cat <<EOF
.SH ENVIRONMENT
.TP
.B TUNE_DB
The database, in place of tune/tune.db in the XDG data folder. It holds GPU code: trust it as you
would a shared library.
.TP
.B TUNE_CACHE
The folder of compiled kernels, in place of tune in the XDG cache folder.
.TP
.B TUNE_TORCH
With 1, a PyTorch program runs on the winners that tune run found for it.
.TP
.B TUNE_ALLOW_FFT
With 1, that program's convolutions may go through an FFT.
.TP
.BR CUDA_HOME ", " CUDA_PATH
The toolkit, in place of /usr/local/cuda.
.SH EXIT STATUS
$("$tune" --help | sed -n 's/^Exit status: //p')
.SH SEE ALSO
The manual in share/doc/tune, and tune.h.
EOF
