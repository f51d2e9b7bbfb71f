import pytest


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    yield
    for array in tmp_path.glob("*.npy"):  # pytest keeps old folders, and these can be large
        if array.is_file():
            array.unlink()
