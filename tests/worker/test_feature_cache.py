import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from study.store.cache import Cache
from study.worker.feature_cache import cached_features


def test_workers_that_ask_at_once_divide_the_parts_and_each_gets_all(tmp_path):
    made, together = [], threading.Barrier(2, timeout=20)

    def maker(number):
        def make():
            made.append(number)
            if number < 2:
                together.wait()
            return np.full(3, number)

        return make

    def ask(code):
        return np.stack(cached_features(Cache(tmp_path), code, "encoder", [maker(number) for number in range(5)]))

    with ThreadPoolExecutor(2) as pool:
        assert [found[:, 0].tolist() for found in pool.map(ask, "aa")] == [[0, 1, 2, 3, 4]] * 2
        ask("a")
        assert sorted(made) == [0, 1, 2, 3, 4]
        list(pool.map(ask, "bb"))
    assert len(made) == 10
