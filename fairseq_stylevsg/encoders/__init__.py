"""Photos and sentences as CLIP features. Imports nothing of ours but the top-level helpers."""
