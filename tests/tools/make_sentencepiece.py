"""Writes tests/data/sentencepiece: one small tokenizer, as tokenizer.model and as transformers
saves it in tokenizer.json, and the ids that the sentencepiece package gives the start of toy.txt.
"""

import json
import tempfile
from pathlib import Path

import sentencepiece
import transformers

DATA = Path(__file__).resolve().parent.parent / "data"


def main() -> None:
    folder = DATA / "sentencepiece"
    folder.mkdir(exist_ok=True)
    text = (DATA / "toy.txt").read_text()
    with (folder / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(text.splitlines()),
            model_writer=file,
            model_type="bpe",
            vocab_size=400,
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            minloglevel=2,
        )
    model = sentencepiece.SentencePieceProcessor(model_file=str(folder / "tokenizer.model"))
    (folder / "ids.txt").write_text(f"{model.encode(text[:1000], add_bos=True)}\n")
    (folder / "tokenizer.json").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as saved:
        transformers.LlamaTokenizer.from_pretrained(folder, add_bos_token=True).save_pretrained(
            saved
        )
        tokenizer = json.loads((Path(saved) / "tokenizer.json").read_text())
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
