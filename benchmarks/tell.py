"""Times a warm `Storyteller.tell` beside SmolVLM-256M-Instruct in bf16, which writes as many tokens.

    python benchmarks/tell.py ALBUMS.jsonl

Both start from the photos' files. SmolVLM has its fastest settings: greedy decoding and one tile for each photo.
"""

import argparse
import statistics
import time
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from fairseq_stylevsg import Storyteller
from fairseq_stylevsg.records import read_stories

PEER = "HuggingFaceTB/SmolVLM-256M-Instruct"


class Peer:
    def __init__(self) -> None:
        self.processor = AutoProcessor.from_pretrained(PEER, do_image_splitting=False, size={"longest_edge": 512})
        self.model = AutoModelForImageTextToText.from_pretrained(PEER, dtype=torch.bfloat16).eval()

    @torch.inference_mode()
    def tell(self, photos: list[Path], tokens: int) -> None:
        content = [{"type": "image"}] * len(photos) + [{"type": "text", "text": "Tell a story about these photos."}]
        prompt = self.processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        images = [Image.open(photo).convert("RGB") for photo in photos]
        inputs = self.processor(text=prompt, images=[images], return_tensors="pt").to(torch.bfloat16)
        self.model.generate(**inputs, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("albums", type=Path)
    parser.add_argument("--count", type=int, default=9, help="albums to time, after one that warms up")
    parser.add_argument("--model", type=Path)
    args = parser.parse_args()
    teller, peer, times = Storyteller(args.model), Peer(), []
    for n, album in enumerate(read_stories(args.albums)[: args.count + 1]):
        photos, start = [args.albums.parent / photo for photo in album.photos], time.perf_counter()
        story = teller.tell(photos, teller.styles[1:][n % (len(teller.styles) - 1)])
        between = time.perf_counter()
        peer.tell(photos, len(peer.processor.tokenizer(story.full_text).input_ids))
        times.append((between - start, time.perf_counter() - between))
    ours, theirs = (statistics.median(side) for side in zip(*times[1:]))
    ratios = [b / a for a, b in times[1:]]
    print(f"seconds a story: ours {ours:.2f}, SmolVLM {theirs:.2f}")
    print(f"{statistics.median(ratios):.2f} times as fast ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
