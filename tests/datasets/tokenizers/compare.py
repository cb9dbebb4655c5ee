"""Checks our byte-level BPE against the `tokenizers` library.

    compare.py TEST_PROGRAM MODEL... [--text FILE]...
        Runs test_datasets_tokenizers_bpe on each model's tokenizer.json, with the library's ids.
        A model is a folder, or a name on huggingface.co.
    compare.py --tiny
        Rewrites tiny/, which holds the tokenizer and the ids that the plain tests use.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import unicodedata
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

Json = dict[str, Any]
HERE = Path(__file__).resolve().parent

TEXTS = [
    "",
    "To be, or not to be: that's the question. I'LL say they're there, and we've 1599 more.\n",
    "for (int i = 0; i < 1024; i++) {\n\tsum += x[i] * 3.14159e-2;  // the total\r\n}\n\n\n",
    "天地玄黄，宇宙洪荒。こんにちは、世界！ 안녕 Привет ١٢٣ ½Ⅷ²",
    "👩‍👩‍👧 🇳🇴🙂🙂 ❤️ café cafe\u0301 ﬁn İSTANBUL Ａ",
    "  a \u00a0b\u2003\u2003c \u180e d\u0085 \u2028\u3000\u200b\ufeff\x0b\x0c \x1c\x04\x04 e   ",
    "<|endoftext|>the <|endoftext|> <|endof <mask>  x  <mask> [SEP]  ab cab ab_ <a><a><b> CAFÉ",
    "aaaaaaaaaaa --the--end-- ... $5+3",
]
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def byte_level(prefix: bool = False, regex: bool = True) -> Json:
    return {"type": "ByteLevel", "add_prefix_space": prefix, "trim_offsets": True, "use_regex": regex}


def steps(*each: Json) -> Json:
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": list(each)}}


def split(pattern: str, behavior: str = "Isolated", invert: bool = False, kind: str = "Regex") -> Json:
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": behavior, "invert": invert}


def added_tokens(base: Json) -> list[Json]:
    wanted = {
        "<mask>": ["lstrip"],
        "[SEP]": ["rstrip"],
        "<a>": [],
        "<a><b>": [],
        "ab": ["single_word"],
        "Café": ["normalized"],
    }
    tokens: list[Json] = list(base["added_tokens"])
    vocabulary = base["model"]["vocab"]
    next_id = max([len(vocabulary), *(token["id"] + 1 for token in tokens)])
    for content, chosen in wanted.items():
        flags = ("single_word", "lstrip", "rstrip", "normalized", "special")
        token: Json = {"id": vocabulary.get(content, next_id), "content": content}
        tokens.append(token | {flag: flag in chosen for flag in flags})
        next_id += content not in vocabulary
    return tokens


def variants(base: Json) -> dict[str, Json]:
    """Gives changes to a tokenizer.json that use each setting. "model" is merged, not replaced."""
    plain = byte_level(regex=False)
    template = {
        "type": "TemplateProcessing",
        "single": [
            {"SpecialToken": {"id": "start", "type_id": 0}},
            {"Sequence": {"id": "A", "type_id": 0}},
            {"SpecialToken": {"id": "end", "type_id": 0}},
        ],
        "pair": [],
        "special_tokens": {
            "start": {"id": "start", "ids": [0, 5], "tokens": ["a", "b"]},
            "end": {"id": "end", "ids": [7], "tokens": ["c"]},
        },
    }
    roberta = {"type": "RobertaProcessing", "cls": ["a", 3], "sep": ["b", 4]}
    lowered = {"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "Lowercase"}]}
    changes: dict[str, Json] = {
        "prefix space": {"pre_tokenizer": byte_level(prefix=True)},
        "digits": steps({"type": "Digits", "individual_digits": True}, byte_level()),
        "falcon": steps(
            {"type": "Punctuation", "behavior": "Contiguous"},
            byte_level(),
            {"type": "Digits", "individual_digits": False},
            split("[0-9][0-9][0-9]"),
        ),
        "llama 3": steps(split(LLAMA3), plain)
        | {
            "model": {"ignore_merges": True},
            "post_processor": {"type": "Sequence", "processors": [byte_level(), template]},
        },
        "whole words": {"model": {"ignore_merges": True, "merges": []}},
        "roberta": {"post_processor": roberta | {"trim_offsets": True, "add_prefix_space": False}},
        "added": {"added_tokens": added_tokens(base)},
        "added, lowered": {"added_tokens": added_tokens(base), "normalizer": lowered},
        "unknown": {"model": {"unk_token": "?"}},
        "fused unknown": {"model": {"unk_token": "?", "fuse_unk": True}},
        "literal": steps(split(".", kind="String"), byte_level(prefix=True, regex=False)),
        "inverted": steps(split(r"\S+", "Removed", invert=True), plain),
        "empty matches": steps(split(r"e*"), plain),
    }
    for form in ("NFC", "NFD", "NFKD"):
        changes[form] = {"normalizer": {"type": form}}
    for behavior in ("Removed", "Contiguous", "MergedWithPrevious", "MergedWithNext"):
        changes[behavior] = steps(split("[ aeh-]", behavior), plain)
    return changes


def case(name: str, base: Json, changes: Json, texts: list[str]) -> Json:
    changed = base | changes | {"model": base["model"] | changes.get("model", {})}
    tokenizer = Tokenizer.from_str(json.dumps(changed))
    return {"name": name, "changes": changes, "ids": [tokenizer.encode(text).ids for text in texts]}


def write_cases(path: Path, texts: list[str], cases: list[Json]) -> None:
    lines = ",\n".join(json.dumps(one, separators=(",", ":")) for one in cases)
    path.write_text(f'{{"texts":{json.dumps(texts)},"cases":[\n{lines}\n]}}\n')


def every_variant(base: Json, texts: list[str]) -> list[Json]:
    named: dict[str, Json] = {"as it is": {}, **variants(base)}
    return [case(name, base, changes, texts) for name, changes in named.items()]


def write_tiny() -> None:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    # Like SmolLM2's, this vocabulary has no token for the byte 4, which is spelled U+0104.
    alphabet = sorted(set(pre_tokenizers.ByteLevel.alphabet()) - {"\u0104"})
    trainer = trainers.BpeTrainer(
        vocab_size=560, special_tokens=["<|endoftext|>"], initial_alphabet=alphabet, max_token_length=6
    )
    # Merges are learnt across words, so that a split in the wrong place changes the ids.
    tokenizer.train_from_iterator([text.replace("\x04", "") for text in TEXTS], trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    saved = tokenizer.to_str()
    (HERE / "tiny/tokenizer.json").write_text(saved + "\n", encoding="utf-8")
    write_cases(HERE / "tiny/cases.json", TEXTS, every_variant(json.loads(saved), TEXTS))


def shuffled_texts() -> list[str]:
    """Gives texts made of random slices of the fixed ones, which meet in many ways."""
    chance = random.Random(1)
    whole = "".join(TEXTS)
    starts = [[chance.randrange(len(whole)) for _ in range(30)] for _ in range(200)]
    return ["".join(whole[at : at + chance.randint(1, 14)] for at in some) for some in starts]


def every_character() -> str:
    """Gives a text that has each character beside a letter, a digit and white space.

    Letters that are newer than Unicode 14 depend on the version of PCRE2, so this keeps to the
    first two planes, as Unicode 3.2 had them.
    """
    known = (chr(code) for code in range(1, 0x20000))
    used = (c for c in known if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs", "Co"))
    return "".join(f"a{c}'s1{c}  {c}." for c in used)


def compare(program: str, folder: Path, files: list[Path]) -> bool:
    base = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    short = TEXTS + shuffled_texts()
    long = [every_character(), "ab" * 200_000, " " * 200_000 + "x"]
    long += [file.read_bytes().decode() for file in files]
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "cases.json"
        for texts, cases in (
            (short, every_variant(base, short)),
            (long, [case("as it is", base, {}, long)]),
        ):
            write_cases(path, texts, cases)
            passed &= subprocess.run([program, folder, path], check=False).returncode == 0
            print(f"{folder}: {sum(len(ids) for one in cases for ids in one['ids'])} ids compared")
    return passed


def folder_of(model: str) -> Path:
    return Path(model) if Path(model).is_dir() else Path(hf_hub_download(model, "tokenizer.json")).parent


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?")
    parser.add_argument("models", nargs="*")
    parser.add_argument("--text", action="append", default=[], type=Path)
    parser.add_argument("--tiny", action="store_true")
    arguments = parser.parse_args()
    if arguments.tiny:
        write_tiny()
        return 0
    if not arguments.models:
        parser.error("give the test program and at least one model")
    results = [compare(arguments.program, folder_of(model), arguments.text) for model in arguments.models]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
