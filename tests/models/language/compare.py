"""Checks our language models against transformers and PEFT.

    compare.py TEST_PROGRAM MODEL...
        For each folder or name on the hub, records what transformers and PEFT compute and runs
        test_models_language_references on that. Then it opens the adapter and the merged folder
        that the program wrote, which must give the text that the program gave.
    compare.py --tiny
        Rewrites tiny/, which holds the models and the references that the plain tests use.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file

HERE = Path(__file__).resolve().parent
TINY_TOKENIZER = HERE.parents[1] / "datasets/tokenizers/tiny/tokenizer.json"
HUB_FILES = ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json"]
HUB_FILES += ["tokenizer_config.json", "merges.txt", "vocab.json"]

# test_references.c has the same rank, rate and window.
RANK, RATE, WINDOW, STEPS = 8, 2e-3, 24, 20
PROMPT = "To be, or not to be"
TEXT = """To be, or not to be, that is the question:
Whether 'tis nobler in the mind to suffer
The slings and arrows of outrageous fortune,
Or to take arms against a sea of troubles
And by opposing end them. To die, to sleep,
No more; and by a sleep to say we end
The heart-ache and the thousand natural shocks
That flesh is heir to: 'tis a consummation
Devoutly to be wish'd. To die, to sleep;
"""


def open_model(folder: Path) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


def greedy(model: Any, tokenizer: Any, length: int) -> str:
    """Gives the likeliest continuation of the prompt, which goes on past an end token."""
    prompt = tokenizer(PROMPT, return_tensors="pt")
    ids = model.generate(**prompt, max_new_tokens=length, do_sample=False, eos_token_id=None)
    new = ids[0, prompt.input_ids.shape[1] :]
    text: str = tokenizer.decode(new, clean_up_tokenization_spaces=False)
    return text.replace("\0", "\ufffd")


def adapters(model: Any, prefix: str) -> dict[str, torch.Tensor]:
    saved = peft.get_peft_model_state_dict(model)
    return {prefix + key: value.clone() for key, value in saved.items()}


def write_reference(folder: Path, tokenizer: Any, length: int, path: Path) -> None:
    """Records logits, greedy text, LoRA steps and the gradients after them, all without dropout."""
    torch.manual_seed(0)
    model = open_model(folder)
    ids = torch.tensor(tokenizer(TEXT).input_ids)
    starts = torch.randint(len(ids) - WINDOW, (STEPS,))
    rows = torch.stack([ids[start : start + WINDOW + 1] for start in starts])
    with torch.no_grad():
        tensors = {"rows": rows.int(), "last_logits": model(rows[:1, :-1]).logits[0, -4:].clone()}
    notes = {"prompt": PROMPT, "length": str(length), "greedy": greedy(model, tokenizer, length)}
    notes["made_with"] = f"transformers {transformers.__version__}, PEFT {peft.__version__}"

    is_gpt2 = model.config.model_type == "gpt2"
    config = peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, fan_in_fan_out=is_gpt2)
    model = peft.get_peft_model(model, config).eval()
    tensors |= adapters(model, "start/")
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], lr=RATE)

    def backward(row: torch.Tensor) -> float:
        loss = torch.nn.functional.cross_entropy(model(row[None, :-1]).logits[0], row[1:])
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        return float(loss.item())

    losses = []
    for row in rows:
        losses.append(backward(row))
        optimizer.step()
    tensors |= adapters(model, "end/") | {"losses": torch.tensor(losses)}
    backward(rows[0])
    for name, parameter in model.get_base_model().named_parameters():
        if parameter.requires_grad:
            tensors["gradient/" + name.replace(".default.", ".")] = parameter.grad
    save_file(tensors, path, notes)


def write_tiny() -> None:
    """Between them, the three models use each type of number and each setting that we implement."""
    ends: dict[str, Any] = {"bos_token_id": 0, "eos_token_id": 0}
    llama: dict[str, Any] = {"hidden_size": 16, "intermediate_size": 28, "num_hidden_layers": 2}
    llama |= ends | {"num_attention_heads": 4, "max_position_embeddings": 128}
    rope: dict[str, Any] = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0}
    rope |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
    gpt2: dict[str, Any] = {"n_embd": 12, "n_head": 3, "n_layer": 2, "n_positions": 128, "n_inner": 20}
    tied: dict[str, Any] = {"num_key_value_heads": 2, "tie_word_embeddings": True, "vocab_size": 560}
    sharded: dict[str, Any] = {"head_dim": 6, "attention_bias": True, "mlp_bias": True}
    sharded |= {"num_key_value_heads": 1, "vocab_size": 563, "rope_parameters": rope}
    models = {
        "gpt2": (transformers.GPT2Config(vocab_size=560, **gpt2, **ends), torch.float32, "1GB"),
        "llama": (transformers.LlamaConfig(**llama, **tied), torch.bfloat16, "1GB"),
        "sharded": (transformers.LlamaConfig(**llama, **sharded), torch.float16, "30KB"),
    }
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(TINY_TOKENIZER))
    shutil.rmtree(HERE / "tiny", ignore_errors=True)
    for name, (config, dtype, shard_size) in models.items():
        torch.manual_seed(1)
        model = transformers.AutoModelForCausalLM.from_config(config)
        # With its usual start, a model has gains of 1, biases of 0 and nearly even attention, which
        # would hide faults in all three.
        for parameter in model.parameters():
            parameter.data += 0.3 * torch.randn_like(parameter)
        folder = HERE / "tiny" / name
        model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
        (folder / "generation_config.json").unlink()
        # The text is long enough for our cache of keys and values to grow once.
        write_reference(folder, tokenizer, 80, folder.with_suffix(".safetensors"))


def compare(program: str, name: str, scratch: Path) -> bool:
    length = 30
    folder = Path(name)
    for file in [] if folder.is_dir() else HUB_FILES:
        folder = Path(hf_hub_download(name, file)).parent
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    write_reference(folder, tokenizer, length, scratch / "reference.safetensors")
    print(name, flush=True)
    command = [program, str(folder), str(scratch / "reference.safetensors"), str(scratch)]
    if subprocess.run(command, check=False).returncode:
        return False
    ours = (scratch / "tuned.txt").read_bytes().decode()
    adapted = peft.AutoPeftModelForCausalLM.from_pretrained(scratch / "adapter", dtype=torch.float32)
    texts = {"PEFT": greedy(adapted, tokenizer, length)}
    del adapted
    merged_tokenizer = transformers.AutoTokenizer.from_pretrained(scratch / "merged")
    texts["merged"] = greedy(open_model(scratch / "merged"), merged_tokenizer, length)
    for source, text in {"ours": ours, **texts}.items():
        print(f"{source:>6}: {text!r}")
    return all(text == ours for text in texts.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?")
    parser.add_argument("models", nargs="*")
    parser.add_argument("--tiny", action="store_true")
    arguments = parser.parse_args()
    if arguments.tiny:
        write_tiny()
        return 0
    if not arguments.models:
        parser.error("give the test program and at least one model")
    passed = True
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            passed &= compare(arguments.program, name, Path(scratch))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
