"""Both networks in plain torch.

Shapes: B stories, n photos or sentences in each, L token slots in each, N real tokens in all, W candidates for a
sentence, C the model's width, D CLIP's width, V the vocabulary.
"""
