import base64
import io
import re
import shutil
from html import unescape
from pathlib import Path

import numpy as np
from PIL import Image

from tests.commands import report, run, table
from tests.stand_ins import read_levels, save_image

QUICK = ("--model.attack", "mim", "--model.attack.steps", "2")


def test_the_report_is_complete_self_contained_and_repeatable(flags):
    choices = ("--model.targets", "[3,4]", "--model.defenses", "[jpeg]", "--data.batch_size", "3")
    run("test", *flags, *QUICK, *choices, "--output", "out")
    page, found = Path("out/report.html").read_text(), report("out")
    for row in found["results"]:
        if row["target"] is None or row["defense"] is None:
            assert f">{row['asr']:.1f}<" in page
    assert f"{found['psnr']:.1f} dB" in page
    assert 24 < found["psnr"] < 40
    assert f"{found['ssim']:.3f}" in page
    assert "class 4 (4)" in page
    assert "95% interval {:.1f}–{:.1f}".format(*found["results"][3]["asr_ci95"]) in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert [source[:22] for source in sources] == ["data:image/png;base64,"] * 8 * 3
    first = Image.open(io.BytesIO(base64.b64decode(sources[0][22:])))
    assert np.array_equal(first, read_levels(flags[1] / "images/0.png"))

    Path("copied.yaml").write_text(unescape(page.partition("<pre>")[2].partition("</pre>")[0]))
    run("test", "--config", "copied.yaml", "--output", "again")
    assert report("again")["results"] == found["results"]


def test_names_stay_text_and_nothing_is_written_outside_the_run(flags, victim_name):
    names = ["<script>.png", "=1+1.png", "../../x.png", "写真.png"]
    for seed, name in enumerate(names):
        save_image(Path("data/set/images", name).resolve(), seed=seed)
    Path("data/set/labels.csv").write_text("filename,label\n" + "".join(f"{n},1\n" for n in names))
    victim = f"local-dir:{shutil.copytree(victim_name.partition(':')[2], '<img onerror=x>')}"
    before = set(Path().rglob("*"))
    for stage in ("test", "predict"):
        own = ("--data.root", "data/set", "--model.victims", [victim], "--output", f"a/b/{stage}")
        run(stage, *flags, *QUICK, *own)
    page = Path("a/b/test/report.html").read_text()
    assert "&lt;script&gt;.png" in page
    assert "<script" not in page
    assert "<img onerror" not in page
    assert [row["filename"] for row in table("a/b/test/records.csv")][:2] == [
        names[0],
        f"'{names[1]}",
    ]
    written = {path for path in set(Path().rglob("*")) - before if path.is_file()}
    assert {path.parts[2] for path in written} == {"test", "predict"}
    assert len(list(Path("a/b/predict/images").iterdir())) == 4
