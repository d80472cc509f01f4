import errno
import os
import stat

import pytest

from codas_gpu.runtime.atomic import remove_drafts, replacing


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    return path


def write(path, content=b"new"):
    with replacing(path) as file:
        file.write(content)


def test_the_old_file_stands_until_the_block_ends(old):
    with replacing(old) as file:
        file.write(b"new")
        file.flush()
        assert old.read_bytes() == b"old"
    assert old.read_bytes() == b"new"
    assert list(old.parent.iterdir()) == [old]


def test_an_interrupt_leaves_the_old_file_alone(old):
    with pytest.raises(KeyboardInterrupt), replacing(old) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_a_full_disk_leaves_the_old_file_alone_and_is_named(old, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space") as caught:
        write(old)
    assert caught.value.filename == str(old)
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_a_missing_folder_is_reported_under_the_callers_path(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        write(tmp_path / "absent" / "file")
    assert caught.value.filename == str(tmp_path / "absent" / "file")


def test_links_and_permissions_are_kept(old):
    old.chmod(0o600)
    link = old.with_name("link")
    link.symlink_to(old)
    write(link)
    assert link.is_symlink() and old.read_bytes() == b"new"
    assert stat.S_IMODE(old.stat().st_mode) == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert reader.read() == b"new"
    assert pipe.is_fifo()


def test_only_a_files_own_drafts_are_removed(tmp_path):
    ours, theirs = (tmp_path / ("[labels]" * 9 + ending) for ending in "ab")
    with replacing(theirs), pytest.raises(FileNotFoundError), replacing(ours):
        remove_drafts(ours)
    assert list(tmp_path.iterdir()) == [theirs]


def test_the_longest_name_can_be_written(tmp_path):
    write(path := tmp_path / ("x" * 255))
    assert path.read_bytes() == b"new"
