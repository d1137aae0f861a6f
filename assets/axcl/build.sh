#!/usr/bin/env bash
# Compiles each NAME.onnx in this folder to NAME.axmodel beside it. Run it inside Pulsar2's container.
# Graphs that are compiled already are skipped, so it can be run again after a failure.
set -euo pipefail
cd "$(dirname "$0")"

if ! command -v pulsar2 >/dev/null; then
    echo "pulsar2 is not on the PATH. Run this inside the container from huggingface.co/AXERA-TECH/Pulsar2." >&2
    exit 1
fi

for graph in *.onnx; do
    name=${graph%.onnx}
    [[ -f $name.axmodel && ! $graph -nt $name.axmodel ]] && continue
    pulsar2 build --input "$graph" --config "$name.json" --output_dir "build/$name" --target_hardware AX650
    mv "build/$name/compiled.axmodel" "$name.axmodel"
done
echo "Done. Copy this folder to the card's host; the .onnx files, build/ and calibration/ can stay behind."
