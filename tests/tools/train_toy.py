"""Trains tests/data/toy.gguf, a Llama of a million weights, and writes toy.txt beside it.

    bible -f gen1:1-rev22:21 >kjv.txt
    train_toy.py kjv.txt tests/data

The text is the King James Bible (public domain), from Debian's bible-kjv and bible-kjv-text.
toy.txt is the Book of Ruth, which training never sees. Some verses are wrapped as chat turns, so
that the model ends its turn. The file is written by the gguf package, not by ingot.
"""

import json
import random
import re
import sys
from pathlib import Path

import gguf
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM

VOCABULARY, WIDTH, LAYERS, HEADS, KV_HEADS, CONTEXT = 768, 256, 2, 4, 2, 512
STEPS, BATCH = 700, 6
MARKERS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
LAYER_TENSORS = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


def read_chapters(path: Path) -> dict[str, list[str]]:
    chapters: dict[str, list[str]] = {}
    for chapter, verse in re.findall(r"^(\w+):\d+ (.*)$", path.read_text(), re.MULTILINE):
        chapters.setdefault(chapter, []).append(verse)
    return chapters


def as_chat(verses: list[str]) -> str:
    """Alternate verses as turns. Some questions are cut short, as users' are."""
    turns = []
    for index, verse in enumerate(verses):
        role = "assistant" if index % 2 else "user"
        if role == "user" and random.random() < 0.5:
            verse = " ".join(verse.split()[: random.randint(1, 8)]) + random.choice([".", "?", ""])
        if role == "user" and random.random() < 0.1:
            turns.append(f"<|im_start|>system\n{random.choice(verses)}<|im_end|>\n")
        turns.append(f"<|im_start|>{role}\n{verse}<|im_end|>\n")
    return "".join(turns)


def train_tokenizer(documents: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=MARKERS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([re.sub(r"<\|\w+\|>", "", d) for d in documents], trainer)
    return tokenizer


def train_model(ids: torch.Tensor) -> LlamaForCausalLM:
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=WIDTH,
        intermediate_size=WIDTH,
        num_hidden_layers=LAYERS,
        num_attention_heads=HEADS,
        num_key_value_heads=KV_HEADS,
        max_position_embeddings=CONTEXT,
        rms_norm_eps=1e-5,
        tie_word_embeddings=True,
    )
    model = LlamaForCausalLM(config)
    matrices = [p for name, p in model.named_parameters() if "_proj" in name]
    others = [p for name, p in model.named_parameters() if "_proj" not in name]
    optimizers = [
        torch.optim.Muon(matrices, lr=0.015, weight_decay=0.02),
        torch.optim.AdamW(others, lr=0.006, betas=(0.9, 0.95), weight_decay=0),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(o, lambda s: min((s + 1) / 20, 1.3 * (1 - s / STEPS), 1))
        for o in optimizers
    ]
    for step in range(STEPS):
        starts = torch.randint(len(ids) - CONTEXT, (BATCH,))
        batch = torch.stack([ids[start : start + CONTEXT] for start in starts])
        with torch.autocast("cpu", torch.bfloat16):
            loss = model(batch, labels=batch, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimizer, schedule in zip(optimizers, schedules):
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        if step % 25 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    return model.eval()


def write_keys(writer: gguf.GGUFWriter, tokenizer: Tokenizer) -> None:
    writer.add_name("toy")
    writer.add_description("Trained on the King James Bible, which is in the public domain")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(LAYERS)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_rope_freq_base(10000.0)
    writer.add_rope_dimension_count(WIDTH // HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(VOCABULARY)
    tokens = [tokenizer.id_to_token(index) for index in range(VOCABULARY)]
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if t in MARKERS else kinds.NORMAL for t in tokens])
    writer.add_token_merges(
        [" ".join(m) for m in json.loads(tokenizer.to_str())["model"]["merges"]]
    )
    writer.add_bos_token_id(tokens.index("<|endoftext|>"))
    writer.add_eos_token_id(tokens.index("<|im_end|>"))
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE)


def write_model(path: Path, model: LlamaForCausalLM, tokenizer: Tokenizer) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    write_keys(writer, tokenizer)
    names = {"embed_tokens": "token_embd", "norm": "output_norm"}
    for layer in range(LAYERS):
        names |= {f"layers.{layer}.{a}": f"blk.{layer}.{b}" for a, b in LAYER_TENSORS.items()}
    for source, name in names.items():
        weight = model.state_dict()[f"model.{source}.weight"]
        if name.endswith(("attn_q", "attn_k")):  # GGUF's llama rotates neighbouring pairs
            weight = weight.reshape(-1, 2, WIDTH // HEADS // 2, WIDTH).transpose(1, 2)
            weight = weight.reshape(-1, WIDTH)
        writer.add_tensor(f"{name}.weight", (weight.half() if weight.ndim == 2 else weight).numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    source, folder = Path(sys.argv[1]), Path(sys.argv[2])
    random.seed(1)
    torch.manual_seed(1)
    chapters = read_chapters(source)
    held_out = [verse for n in range(1, 5) for verse in chapters.pop(f"Ruth{n}")]
    documents = [
        as_chat(verses) if random.random() < 0.25 else "\n".join(verses) + "\n"
        for verses in chapters.values()
    ]
    tokenizer = train_tokenizer(documents[::4])
    model = train_model(torch.tensor([i for e in tokenizer.encode_batch(documents) for i in e.ids]))
    text = "\n".join(held_out) + "\n"
    (folder / "toy.txt").write_text(text)
    write_model(folder / "toy.gguf", model, tokenizer)
    ids = torch.tensor([tokenizer.encode(text).ids[:CONTEXT]])
    print(f"held-out perplexity {model(ids, labels=ids).loss.exp().item():.2f}")


if __name__ == "__main__":
    main()
