"""Turns each line of a file into a vector, with a sentence-embedding model in every slot.

    pip install numpy onnxruntime 'tokenizers>=1' huggingface_hub
    python embed.py lines.txt vectors.npy            # on this machine
    python embed.py lines.txt vectors.npy : gpu1     # on this machine and a host

Each host needs the same four libraries, and downloads the model itself.
"""

# mypy: ignore-errors
import os
import sys

import fanpipe
import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

MODEL = "Xenova/all-MiniLM-L6-v2"


class Embedder:
    def __init__(self):
        """Runs once in each slot."""
        tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = Padding(), Truncation(256)
        self.tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        # fanpipe sets this variable to the slot's share of the cores, but onnxruntime ignores it.
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
        path = hf_hub_download(MODEL, "onnx/model.onnx")
        self.model = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def __call__(self, lines):
        """Returns one row for each line: the mean of its tokens' vectors, with a length of 1."""
        encoded = self.tokenizer.encode_batch(lines)
        ids = numpy.array([each.ids for each in encoded])
        mask = numpy.array([each.attention_mask for each in encoded])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        tokens = self.model.run(None, inputs)[0]
        sums = (tokens * mask[:, :, None].astype(tokens.dtype)).sum(axis=1)
        return sums / numpy.linalg.norm(sums, axis=1, keepdims=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    source, target, *hosts = sys.argv[1:]
    with open(source, encoding="utf-8-sig") as file:
        lines = [line.rstrip("\n") for line in file]
    numpy.save(target, list(fanpipe.map(Embedder, lines, batch=64, on=hosts or None)))
