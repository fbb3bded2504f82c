#!/usr/bin/env bash
# Sets everything up in .venv and tells a story about five photos in each style. Arguments go to `stylevsg tell`.
#
# The photos come with scikit-image: a cup of coffee (Rachel Michetti, CC0), a cat (Stefan van der Walt, CC0),
# the astronaut Eileen Collins (NASA), a rocket on its pad (SpaceX) and a Hubble deep field (NASA), all public domain.
set -euo pipefail
cd "$(dirname "$0")/.."
examples/setup.sh

photos=$(.venv/bin/python -c 'import skimage; print(skimage.__path__[0])')/data
.venv/bin/stylevsg tell "$photos"/{coffee.png,chelsea.png,astronaut.png,rocket.jpg,hubble_deep_field.jpg} \
    --style all --html demo.html "$@"
echo "The picture book is in demo.html" >&2
