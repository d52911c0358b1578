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
        "filename,label\né.png,n01491361\nb.png,n01440764\n",
    ],
)
def test_files_as_spreadsheets_save_them(tmp_path, content):
    listing = read(tmp_path, content)
    assert (listing.names, listing.labels, listing.targets) == (["é.png", "b.png"], [3, 0], None)


def test_neurips_classes_start_at_one(tmp_path):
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
        ("filename,label\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_unclear_files_are_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
