"""Fetches a tiny instruction model, and writes it as the GGUF file that is named. The tests run it as a judge."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download


def fetch(name):
    return Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name)).read_bytes()


def tensors(file):
    """A safetensors file is the length of its header, the header, and then the data, which here is all bfloat16."""
    start = 8 + int.from_bytes(file[:8], "little")
    for name, place in json.loads(file[8:start]).items():
        if name != "__metadata__":
            first, last = place["data_offsets"]
            halves = np.frombuffer(file[start + first : start + last], dtype=np.uint16)
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(place["shape"])


config, tokenizer, chat = (json.loads(fetch(f"{name}.json")) for name in ["config", "tokenizer", "tokenizer_config"])
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
writer = gguf.GGUFWriter(sys.argv[1], "llama")
writer.add_block_count(config["num_hidden_layers"])
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads["q_proj"])
writer.add_head_count_kv(heads["k_proj"])
writer.add_rope_freq_base(config["rope_theta"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
special = {token["content"] for token in tokenizer["added_tokens"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
writer.add_token_merges(
    [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
)
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)
writer.add_chat_template(chat["chat_template"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, weights in tensors(fetch("model.safetensors")):
    # llama.cpp rotates neighbouring rows of a head, where the original rotates its two halves.
    if count := heads.get(name.split(".")[-2]):
        weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
    own_name = names.get_name(name, try_suffixes=[".weight"])
    if weights.ndim == 1:
        writer.add_tensor(own_name, weights)
    else:
        kind = gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(own_name, gguf.quantize(weights, kind), raw_dtype=kind)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
