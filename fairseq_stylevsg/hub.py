"""Files of pretrained models, from a folder or from the Hugging Face hub."""

from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError

from fairseq_stylevsg.errors import InputError


def model_file(model: str, name: str) -> Path:
    """Downloads a file on its first use, with progress, and never asks the network about it again.

    Raises FileNotFoundError if the model exists but has no such file.
    """
    if Path(model).is_dir():
        return Path(model, name).resolve(strict=True)
    try:
        cached = try_to_load_from_cache(model, name)
        return Path(cached if isinstance(cached, str) else hf_hub_download(model, name))
    except RemoteEntryNotFoundError:
        raise FileNotFoundError(f"the model {model} has no {name}") from None
    except Exception as error:  # the hub raises its own errors, its HTTP client's and the system's
        cause = str(error).strip().split("\n")[0][:120]
        raise InputError(
            f"cannot download {name} of {model} ({cause}); with a network, run: hf download {model}"
        ) from None
