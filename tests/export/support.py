import numpy as np


def stored_test(results, trial):
    return results.predictions.query("trial == @trial and split == 'test'").set_index("image")


def assert_reproduces(table, stored):
    found = table.set_index("image").loc[stored.index]
    assert len(found) > 0
    assert found["predicted"].tolist() == stored["predicted"].tolist()
    np.testing.assert_allclose(found.filter(like="score_"), np.stack(stored["scores"]), rtol=1e-3, atol=1e-4)
