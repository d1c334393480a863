#!/usr/bin/env python3
"""Download a SmolLM2 or SmolLM3 chat model and write it as an 8-bit GGUF file for llama.cpp.

usage: to_gguf.py HuggingFaceTB/SmolLM2-1.7B-Instruct OUT.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors import safe_open


def interleave_rotary(weight: np.ndarray, heads: int) -> np.ndarray:
    """The checkpoint stores each head's rotary pairs as two halves; llama.cpp wants them adjacent."""
    rows = np.arange(weight.shape[0]).reshape(heads, 2, -1).transpose(0, 2, 1).ravel()
    return weight[rows]


def main(repo: str, out: str) -> None:
    folder = Path(snapshot_download(repo, allow_patterns=["config.json", "tokenizer*.json", "model*.safetensors"]))
    config = json.loads((folder / "config.json").read_text())
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    architecture, splitter = {"llama": ("llama", "smollm"), "smollm3": ("smollm3", "llama-bpe")}[config["model_type"]]

    writer = gguf.GGUFWriter(out, architecture)
    writer.add_name(repo)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    added = tokenizer["added_tokens"]
    vocab = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    kinds = {
        token["id"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED for token in added
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(sorted(vocab, key=vocab.get))
    writer.add_token_types([kinds.get(i, gguf.TokenType.NORMAL) for i in range(len(vocab))])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for shard in sorted(folder.glob("model*.safetensors")):
        with safe_open(shard, "np") as tensors:
            for key in tensors.keys():
                weight = tensors.get_tensor(key).astype(np.float32)
                if key.endswith("q_proj.weight"):
                    weight = interleave_rotary(weight, heads)
                elif key.endswith("k_proj.weight"):
                    weight = interleave_rotary(weight, kv_heads)
                name = names.get_name(key, try_suffixes=(".weight",))
                if weight.ndim == 1:
                    writer.add_tensor(name, weight)
                else:
                    kind = gguf.GGMLQuantizationType.Q8_0
                    writer.add_tensor(name, gguf.quants.quantize(weight, kind), raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2])
