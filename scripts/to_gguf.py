"""Converts a SmolLM2 folder to an eight-bit GGUF file, which is what llama-server reads.

llama.cpp's own converter needs PyTorch; this one needs only `pip install gguf`.
Usage: to_gguf.py FOLDER OUT
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Json = dict[str, Any]
Tensor = NDArray[np.float32]


def read_json(path: Path) -> Json:
    content: Json = json.loads(path.read_text(encoding="utf-8"))
    return content


def describe_network(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)


def describe_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: Json) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(ids, key=ids.get)
    control = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in control else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read_json(folder / "tokenizer_config.json")["chat_template"])


def read_tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    """NumPy has no bfloat16, which is the upper half of a float32."""
    raw = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(bytes(raw[:8]), "little")
    header = json.loads(bytes(raw[8:start]))
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            sys.exit(f"{name} is {entry['dtype']}, and only BF16 can be converted")
        begin, end = entry["data_offsets"]
        halves = np.array(raw[start + begin : start + end]).view("<u2")
        yield name, (halves.astype("<u4") << 16).view(np.float32).reshape(entry["shape"])


def interleave(matrix: Tensor, heads: int) -> Tensor:
    """llama.cpp rotates neighbouring rows of a head, and Transformers its two halves."""
    return matrix.reshape(heads, 2, -1, matrix.shape[1]).swapaxes(1, 2).reshape(matrix.shape)


def convert(folder: Path, out: Path) -> None:
    config = read_json(folder / "config.json")
    writer = gguf.GGUFWriter(out, "llama")
    describe_network(writer, config)
    describe_tokenizer(writer, folder, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    eight_bits = gguf.GGMLQuantizationType.Q8_0
    for name, tensor in read_tensors(folder / "model.safetensors"):
        if "q_proj" in name:
            tensor = interleave(tensor, config["num_attention_heads"])
        elif "k_proj" in name:
            tensor = interleave(tensor, config["num_key_value_heads"])
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if gguf_name is None:
            sys.exit(f"{name} is not a tensor of a Llama model")
        if tensor.ndim == 1:
            writer.add_tensor(gguf_name, tensor)
        else:
            writer.add_tensor(gguf_name, gguf.quantize(tensor, eight_bits), raw_dtype=eight_bits)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
