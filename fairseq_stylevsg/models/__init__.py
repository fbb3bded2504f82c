"""Thin fairseq wrappers around the networks."""
