"""Makes real sentence embeddings for features.py, of the sentences in Python's own docstrings.

pip install onnxruntime "tokenizers>=1" huggingface_hub
python benchmarks/embed.py embeddings.npy
"""

import ast
import re
import sys
import sysconfig
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL, SENTENCES = "Xenova/all-MiniLM-L6-v2", 23_000


def sentences():
    found = set()
    folders = {
        sysconfig.get_path("stdlib"),
        str(Path(np.__file__).parent),
        str(Path(np.__file__).parents[1] / "scipy"),
    }
    for path in (path for folder in folders for path in Path(folder).rglob("*.py")):
        if "test" not in str(path):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.ClassDef):
                    text = " ".join((ast.get_docstring(node) or "").split())
                    found.update(re.findall(r"[A-Z][a-z][a-zA-Z ,'()`-]{20,110}\.", text))
    return np.random.default_rng(0).permutation(sorted(found))[:SENTENCES].tolist()


def main():
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    session, vectors = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx")), []
    texts = sorted(sentences(), key=len)
    for start in range(0, len(texts), 128):
        batch = [tokenizer.encode(text) for text in texts[start : start + 128]]
        ids = np.zeros((len(batch), max(len(each.ids) for each in batch)), np.int64)
        for row, each in zip(ids, batch, strict=True):
            row[: len(each.ids)] = each.ids
        mask = (ids > 0).astype(np.int64)
        ids, mask = (each[:, mask.any(axis=0)] for each in (ids, mask))
        tokens = session.run(
            None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        )[0]
        sums = (tokens * mask[..., None]).sum(axis=1)
        vectors.append(sums / np.linalg.norm(sums, axis=1, keepdims=True))
    np.save(
        sys.argv[1], np.random.default_rng(0).permutation(np.vstack(vectors)).astype(np.float32)
    )


if __name__ == "__main__":
    main()
