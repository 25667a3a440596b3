import pandas as pd

from study.data.summary import Finding
from study.report.write import write_results
from tests.analysis.invented import LEAK, TWO_METHODS, invent

FOUND = (
    LEAK,
    Finding("split_overlap_duplicates", "warning", "Copies.", 50),
    Finding("shortcut_format", "warning", "File format alone predicts the label.", 300),
    Finding("shortcut_source", "warning", "The source alone predicts the label.", 300),
    Finding("size_check", "note", "Image size alone gives nothing.", 300),
    Finding("no_patient", "note", "No ids.", 300),
)


def test_every_format_of_a_table_of_scores_has_each_leak_and_shortcut(tmp_path):
    data = {"findings": FOUND, "published": True, "named": False, "columns": {"subgroup:sex": "FM"}}
    results = invent(tmp_path, data=data, split="official", **TWO_METHODS)
    write_results(results.folder, results)
    path = results.folder.path
    sentences = ["1,234 images have their patient", "50 images have a duplicate", "ids are missing for 300"]
    sentences += ["File format alone predicts", "The source alone predicts"]
    for table in ("summary", "comparisons", "clinical", "subgroups", "calibration"):
        for kind in ("md", "tex"):
            text = (path / f"{table}.{kind}").read_text()
            assert all(sentence in text for sentence in sentences) and "Image size" not in text
    assert all(sentence in (path / "methods.tex").read_text() for sentence in sentences)
    marks = "official split is leaky; patient ids missing; format predicts the label; source predicts the label"
    for table in ("summary", "comparisons", "evaluation"):
        assert set(pd.read_csv(path / f"{table}.csv")["caveats"]) == {marks}
    assert set(results.trials["caveats"]) == set(results.predictions["caveats"]) == {marks}
