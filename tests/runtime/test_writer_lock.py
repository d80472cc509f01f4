"""One writer at a time for a model file."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from codas_gpu import CODAS
from codas_gpu.runtime import writer_lock
from codas_gpu.runtime.writer_lock import only_writer


def test_save_is_refused_under_any_name_of_a_held_file(tmp_path, monkeypatch):
    monkeypatch.setattr(writer_lock, "WAIT_SECONDS", 0)
    model, path, link = CODAS(1, 1, 1).fit([[0.0]]), tmp_path / "m", tmp_path / "link"
    path.write_text("a command's work")
    link.symlink_to(path)
    with only_writer(path), pytest.raises(BlockingIOError, match=r"Another process.*link"):
        model.save(link)
    assert path.read_text() == "a command's work"
    model.save(link)
    assert CODAS.load(path).n_samples_seen_ == 1
    assert sorted(tmp_path.iterdir()) == [link, path]


def test_writers_take_turns(tmp_path):
    path = tmp_path / "count"
    path.write_text("0")

    def add_one(_):
        with only_writer(path):
            path.write_text(str(int(path.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(100)))
    assert path.read_text() == "100"


def test_a_missing_folder_is_not_created(tmp_path):
    with pytest.raises(FileNotFoundError, match="model"), only_writer(tmp_path / "no" / "model"):
        pass
    assert not list(tmp_path.iterdir())
