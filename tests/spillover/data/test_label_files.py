import pytest

from spillover import InputError
from spillover.data.label_files import read_label_file


def read(tmp_path, content):
    path = tmp_path / "labels.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_label_file(path)


@pytest.mark.parametrize(
    "content",
    [
        "filename,label\né.png,3\nb.png,0\n",
        "\ufefffilename,label\r\né.png,3\r\nb.png,0",
        "filename,label\ré.png,3\rb.png,0\r",
        "Filename; LABEL \né.png;3,0\n;\n\nb.png;0\n",
        "My labels,\n\nfilename,label\né.png,3.0\nb.png,0.00\n",
        'note\tlabel\tfilename\n"a\tb"\t3\t"é.png"\n\t0\tb.png\n',
        '"filename", "label"\n"é.png", "3"\n"b.png", "0"\n',
        "filename,label\né.png,3\nb.png,0\n".encode("utf-16"),
        "filename,label\né.png,3\nb.png,0\n".encode("cp1252"),
        "filename,label\né.png,3E+00\nb.png,0.00E+00\n",
        "Image,Class\né.png,3\n./b.png,0\nTotal,3\n",
        "File Name,label\né.png,3\nb.png,0\n\nExported on Monday\n",
        pytest.param(f"path,label,note\né.png,3,{'x' * 200_000}\nb.png,0,\n", id="long cell"),
        'file_name,label,note\né.png,3,"two\nlines"\nb.png,0,\n',
    ],
)
def test_files_as_spreadsheets_save_them(tmp_path, content):
    listing = read(tmp_path, content)
    assert (listing.names, listing.labels, listing.targets) == (["é.png", "b.png"], [3, 0], None)


def test_neurips_classes_start_at_one(tmp_path):
    for name in ("ab.png", "cd.png"):
        (tmp_path / name).touch()
    listing = read(tmp_path, "ImageId,URL,TrueLabel,TargetClass\nab,x,1,1000\ncd,y,1000,2\n")
    assert listing.names == ["ab.png", "cd.png"]
    assert (listing.labels, listing.targets) == ([0, 999], [999, 1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ImageId,TrueLabel\nab,0\n", "line 2: '0' is not a class"),
        ("filename,label\na.png,1\nb.png,2.5\n", "line 3: '2.5'"),
        ("filename,label\na.png\n", "line 2: ''"),
        ("filename,label\na.png,-1\n", "'-1'"),
        ('filename,label\na.png,"1,000"\n', "'1,000'"),
        ("filename,label\n,1\n", "name is empty"),
        ("filename,label\na.png,1\na.png,1\n", "more than once: a.png"),
        ("a.png,1\n", "no header"),
        ("filename,label\na.png,1\n./a.png,1\n", "more than once: a.png"),
        ('filename,label,note\na.png,1,"blurry\nb.png,2,ok\n', "line 2: a quotation mark"),
        ("filename,label\na.png,cat\nb.png,dog\nc.png,#N/A\n", "line 4: '#N/A'"),
    ],
)
def test_unclear_files_are_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_names_are_classes_in_sorted_order_however_they_are_typed(tmp_path):
    listing = read(
        tmp_path, "filename,label,Targeted Label\na.png,dog,cat\nb.png,Dog ,fox\nc.png,cat,dog\n"
    )
    assert (listing.classes, listing.labels, listing.targets) == (
        ("cat", "dog", "fox"),
        [1, 1, 0],
        [0, 2, 1],
    )


@pytest.mark.parametrize("written", ["a.jpg", "a", "images/a.jpg", "images\\a.jpg", "./images/a"])
def test_a_file_is_found_however_its_path_is_written(tmp_path, written):
    (tmp_path / "images").mkdir()
    (tmp_path / "images/a.jpg").touch()
    assert read(tmp_path, f"filename,label\n{written},1\n").paths == [tmp_path / "images/a.jpg"]


def test_a_file_that_is_called_like_a_total_is_kept(tmp_path):
    names = ["total.png", "count.jpg", "sum 1.png"]
    assert read(tmp_path, "filename,label\n" + "".join(f"{n},1\n" for n in names)).names == names
