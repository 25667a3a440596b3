import pytest

from study.base import progress


@pytest.mark.parametrize("is_terminal", [False, True])
@pytest.mark.parametrize(("seconds", "shown"), [(1e6, False), (-1, True)])
def test_progress_appears_only_for_long_work(capsys, monkeypatch, is_terminal, seconds, shown):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(is_terminal)))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_QUIET_SECONDS" if is_terminal else "_LOG_SECONDS", seconds)
    assert list(progress.tracked("abcd", 4, "Decoding")) == list("abcd")
    output = capsys.readouterr()
    assert not output.out and ("Decoding" in output.err and "25%" in output.err) == shown
