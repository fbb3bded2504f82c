"""Decoding for both networks: beam search, sampling, style guidance and the choice among candidates.

Shapes are those of `fairseq_stylevsg.nn`, with t tokens in the sentence so far and K in a shortlist.
"""
