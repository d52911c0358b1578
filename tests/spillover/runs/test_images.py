from hypothesis import example, given
from hypothesis import strategies as st

from spillover.files import FORMULA_STARTS
from spillover.runs.images import unique_stems


@given(st.lists(st.text("aA.-=/~2é <", min_size=1).map(lambda stem: stem + ".png")))
@example(["a.png", "A.jpg", "a~2.png", "../../x.png", "<script>.png", "é" * 200 + ".png"])
def test_file_names_are_distinct_and_harmless(names):
    stems = unique_stems(names)
    assert len({stem.casefold() for stem in stems}) == len(names)
    for stem in stems:
        assert not stem.startswith((*FORMULA_STARTS, "."))
        assert not set(stem) & set("/<")
        assert len(stem.encode()) < 200


def test_ordinary_names_are_kept():
    assert unique_stems(["n01/ILSVRC2012_val_1.JPEG", "café.png"]) == ["ILSVRC2012_val_1", "café"]


def test_many_equal_names_are_numbered_in_turn():
    assert unique_stems(["a.png"] * 200_000)[-1] == "a~200000"
