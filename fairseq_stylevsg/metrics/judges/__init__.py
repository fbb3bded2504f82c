"""The trained judges of style: classifiers and language models, their training and their folder."""
