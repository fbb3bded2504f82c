#!/usr/bin/env bash
# Prepares data-bin/stories: VIST's text, the three styles' books and the tales in preprocess/tales.
#   examples/prepare.sh POOL_DIR TRAIN VALID TEST [BOOKS_DIR]
# POOL_DIR holds photos to mine from; the other three are story files. Without BOOKS_DIR, the books are downloaded.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
pool=${1:?usage: examples/prepare.sh POOL_DIR TRAIN VALID TEST [BOOKS_DIR]} books=${5:-downloads/books}
[ -n "${5:-}" ] || python "$root/preprocess/books.py" "$root"/preprocess/books/{fairy,romance,humor}.txt --out "$books"

styles=()
for style in fairy romance humor; do
    styles+=(--style "$style=$books/$style" --style "$style=$root/preprocess/tales/$style")
done
stylevsg prepare --photos "$pool" --stories "train=$2" --stories "valid=$3" --stories "test=$4" --mine-missing \
    "${styles[@]}" --out "${DATA:-data-bin/stories}"
