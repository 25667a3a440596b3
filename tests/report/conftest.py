import pytest

from study.report.write import write_results
from tests.analysis.invented import ODD, invent


@pytest.fixture(scope="session")
def odd(tmp_path_factory):
    """A written study whose every name is awkward for some format. Do not change it."""
    results = invent(
        tmp_path_factory.mktemp("odd"),
        lambda cell, repeat, part: "failed" if repeat == 2 and cell.axes["arm_%"] == ODD[2] else 2,
        name="odd & #1",
        description=ODD[0],
        data={"classes": ODD[:3]},
        grid={"arm_%": {name: {"lr": n / 10} for n, name in enumerate(ODD, 1)}, "image_size": [16, 112]},
        baseline={"arm_%": ODD[0]},
        paper={"title": ODD[1], "claims": [{"text": " ".join(ODD), "above": 0.5}]},
    )
    write_results(results.folder, results)
    return results
