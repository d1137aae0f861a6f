#!/bin/sh
# Usage: hnswlib-neon.sh PYTHON [PIP OPTIONS]. Installs hnswlib for that Python, with its inner product in vector registers.
#
# hnswlib has vector code for x86 alone. On Arm it multiplies one number at a time, and no flag of GCC's changes that, as
# the loop's 32-bit counter might wrap. One pragma does, and it reorders no other sum.
set -eu
python=$1
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$python" -m pip download --disable-pip-version-check "$@" --no-deps --no-binary hnswlib -d "$scratch" hnswlib
mkdir "$scratch/source"
tar -xzf "$scratch"/hnswlib-*.tar.gz -C "$scratch/source" --strip-components 1 --no-same-owner
header=$scratch/source/hnswlib/space_ip.h
loop='^ *for (unsigned i = 0; i < qty; i++) {'
if [ "$(grep -c "$loop" "$header")" != 1 ]; then
    echo "This release of hnswlib has another inner product. Install it as it is, with pip." >&2
    exit 1
fi
sed -i "/$loop/i #pragma omp simd reduction(+:res)" "$header"
"$python" -m pip install --disable-pip-version-check "$@" --no-deps --force-reinstall "$scratch/source"
