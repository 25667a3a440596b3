"""A crash on another node is named, though that node shares only the bucket with the driver."""

from study.store.entries import Store
from study.worker.last_words import last_words_file, take_last_words


def test_the_next_try_takes_a_crash_to_the_bucket(bucket, tmp_path, monkeypatch):
    driver = Store(f"s3://{bucket.name}/runs/store")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "worker"))
    worker = Store(driver.location)
    with last_words_file(worker, "key") as first_try:
        first_try.write_text("Fatal Python error: Segmentation fault\n")
        assert take_last_words(driver, "key") is None
        with last_words_file(worker, "key") as second_try:
            assert take_last_words(driver, "key") == "its process crashed (Segmentation fault); see ray.log"
            second_try.write_text("it hung")
            with last_words_file(worker, "key"):
                assert list(driver.files.sizes("progress")) == ["key.death"]
    assert not driver.files.sizes("progress")
