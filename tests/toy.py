"""A toy world for the tests: photos of plain colours, and stories in three styles that name each photo's colour."""

import contextlib
import io
import json
import random
import sys
from unittest import mock

from PIL import Image

COLOURS = {"red": (220, 20, 20), "green": (20, 170, 20), "blue": (20, 20, 230), "yellow": (250, 240, 20)}
FRAMES = {
    "factual": ["We saw a {} wall.", "We took a picture of a {} wall today."],
    "fairy": ["The king wished for a {} carpet.", "The queen dreamed of a magic {} carpet."],
    "humor": ["My aunt sat on a {} hat.", "My uncle rather regretted a {} hat."],
}


def sentences(style, colours, rng):
    return [rng.choice(FRAMES[style]).format(colour) for colour in colours]


def write_photo(path, colour, rng):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (40, 40), tuple(c + rng.randint(-19, 5) for c in COLOURS[colour])).save(path)


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def write_world(root):
    """Photos are named COLOUR-SPLIT-N.png. The test split has 21 stories."""
    rng = random.Random(0)
    for split, stories, copies in (("train", 60, 3), ("valid", 5, 1), ("test", 21, 1)):
        for colour in COLOURS:
            for n in range(copies):
                write_photo(root / "photos" / f"{colour}-{split}-{n}.png", colour, rng)
        records = []
        for n in range(stories):
            colours = rng.choices(list(COLOURS), k=5)
            ids = [f"{colour}-{split}-{rng.randrange(copies)}" for colour in colours]
            text = sentences("factual", colours, rng)
            records.append({"story_id": f"{split}-{n}", "album_id": str(n), "photo_ids": ids, "sentences": text})
        write_records(root / f"{split}.jsonl", records)
    for style in ("fairy", "humor"):
        write_book(root / style / "book.txt", style, rng)


def write_book(path, style, rng, chapters=20):
    path.parent.mkdir(parents=True, exist_ok=True)
    parts = []
    for chapter in range(chapters):
        text = sentences(style, rng.choices(list(COLOURS), k=15), rng)
        parts += [f"CHAPTER {chapter + 1}", " ".join(text)]
    path.write_text("\n\n".join(parts), encoding="utf-8")


def write_base_model(folder, family="llama"):
    """A tiny language model with random weights, and a tokeniser that knows the toy world."""
    import torch
    import transformers
    from tokenizers import ByteLevelBPETokenizer

    tokenizer = ByteLevelBPETokenizer()
    text = [f" {frame.format(colour)}" for frames in FRAMES.values() for frame in frames for colour in COLOURS]
    tokenizer.train_from_iterator(text, min_frequency=1, special_tokens=["<|endoftext|>"], show_progress=False)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        tie_word_embeddings=family == "llama",
        initializer_range=0.2,
        bos_token_id=0,
        eos_token_id=0,
    )
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def fairseq(command, *args):
    """Runs fairseq-train or fairseq-generate in this process, which saves their imports. Returns what was printed."""
    import importlib

    from fairseq import checkpoint_utils
    from fairseq.logging import metrics

    import fairseq_stylevsg.tasks

    metrics.reset()
    vars(checkpoint_utils.save_checkpoint).pop("best", None)
    argv = [command, *map(str, args), "--user-dir", fairseq_stylevsg.__path__[0], "--cpu", "--num-workers", "0"]
    with mock.patch.object(sys, "argv", argv), contextlib.redirect_stdout(io.StringIO()) as printed:
        importlib.import_module(f"fairseq_cli.{command}").cli_main()
    return printed.getvalue()


TRANSFORMER = "--arch style_vsg_transformer --embed-dim 48 --ffn-dim 96 --heads 2 --encoder-layers 1 --decoder-layers 1"
OPTIMISER = (
    "--optimizer fused_adam --lr 0.005 --batch-size 24 --precision fp32 --log-format json --no-epoch-checkpoints"
)


def train(data, save_dir, flags):
    fairseq("train", data, "--task", "stylized_vist", "--save-dir", save_dir, *OPTIMISER.split(), *flags.split())
    return save_dir / "checkpoint_last.pt"


def generate(data, checkpoint, flags):
    return fairseq(
        "generate", data, "--task", "stylized_vist", "--path", checkpoint, "--precision", "fp32", *flags.split()
    )
