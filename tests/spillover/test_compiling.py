import pytest
import torch

from spillover import compiling

CUDA, CPU = torch.device("cuda"), torch.device("cpu")


@pytest.mark.parametrize(
    ("asked", "device", "work", "compiler", "expected"),
    [
        (None, CUDA, 10, True, True),
        (None, CUDA, 9, True, False),
        (None, CUDA, 10, False, False),
        (None, CPU, 10, True, False),
        (False, CUDA, 10, True, False),
        (True, CPU, 0, True, True),
    ],
)
def test_compiling_turns_itself_on_only_where_it_pays(
    monkeypatch, asked, device, work, compiler, expected
):
    monkeypatch.setattr("shutil.which", lambda name: compiler or None)
    monkeypatch.setattr(compiling, "find_spec", lambda name: name)
    assert compiling.should_compile(asked, device, work, enough=10) == expected
