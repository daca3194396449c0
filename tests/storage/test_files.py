import pytest
from fsspec.implementations.local import LocalFileSystem

from woe_spark.errors import DataError, SettingsError
from woe_spark.storage.files import read_bytes, write_bytes


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_what_is_written_is_read(tmp_path, scheme):
    path = f"{scheme}{tmp_path}/new folder/50% 東京.json"
    write_bytes(path, b"first")
    write_bytes(path, b"second")
    assert read_bytes(path) == b"second"


def test_a_failed_write_leaves_only_the_old_file(tmp_path, monkeypatch):
    write_bytes(tmp_path / "model.json", b"old")
    monkeypatch.setattr(LocalFileSystem, "mv", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_bytes(tmp_path / "model.json", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_wrong_places_are_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DataError, match=r"no file at .*absent"):
        read_bytes(tmp_path / "absent")
    with pytest.raises(DataError, match="is a folder"):
        read_bytes(tmp_path)
    with pytest.raises(SettingsError, match="is a folder"):
        write_bytes(tmp_path, b"")
    with pytest.raises(SettingsError, match="Cannot write"):
        write_bytes(tmp_path / "file" / "model.json", b"")
