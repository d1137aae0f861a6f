"""Runs faster-whisper for bench.speech, in the peer's own environment. Each line in is a request, and each line out a transcript."""

import json
import sys

import faster_whisper

model = faster_whisper.WhisperModel(sys.argv[1], "cpu", compute_type="int8", cpu_threads=int(sys.argv[2]))
batched = faster_whisper.BatchedInferencePipeline(model)
print(json.dumps(faster_whisper.__version__), flush=True)
for line in sys.stdin:
    path, settings = json.loads(line)
    segments, _ = (batched if "batch_size" in settings else model).transcribe(path, beam_size=1, **settings)
    print(json.dumps(" ".join(segment.text for segment in segments)), flush=True)
