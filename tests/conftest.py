import os

import pytest
import toy

from fairseq_stylevsg.cli import main


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["STYLEVSG_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    root = tmp_path_factory.mktemp("world")
    toy.write_world(root)
    return root


@pytest.fixture(scope="session")
def data_bin(world):
    stories = [f"--stories={split}={world / split}.jsonl" for split in ("train", "valid", "test")]
    styles = [f"--style={style}={world / style}" for style in ("fairy", "humor")]
    assert main(["prepare", f"--photos={world / 'photos'}", *stories, *styles, f"--out={world / 'data-bin'}"]) == 0
    return world / "data-bin"


@pytest.fixture(scope="session")
def base_model(tmp_path_factory):
    return toy.write_base_model(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="session")
def transformer_checkpoint(data_bin, tmp_path_factory):
    flags = f"{toy.TRANSFORMER} --dropout 0 --max-update 150 --validate-interval 10 --save-interval 10"
    return toy.train(data_bin, tmp_path_factory.mktemp("transformer"), flags)


@pytest.fixture(scope="session")
def lm_checkpoint(data_bin, base_model, tmp_path_factory):
    flags = f"--arch style_vsg_lm --base-model {base_model} --memory-dim 32 --rank 16 --max-update 200"
    return toy.train(data_bin, tmp_path_factory.mktemp("lm"), f"{flags} --validate-interval 10 --save-interval 10")


@pytest.fixture(params=["transformer", "lm"])
def checkpoint(request):
    return request.getfixturevalue(f"{request.param}_checkpoint")
