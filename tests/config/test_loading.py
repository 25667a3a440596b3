"""A study file and its overrides become cells, or one clear sentence."""

import pytest

from study import Study, StudyError
from study.config.catalog import shipped_studies
from study.config.params import resolve
from study.config.pretraining import pretraining_of
from study.config.study_file import parse_settings
from tests.support import cli, write_study
from trainables.engine.schedule import Schedule


def load(*settings, study="covidx_depth_sweep", data="anywhere"):
    return Study.load(study, data, overrides=parse_settings(settings))


def test_the_depth_sweep_is_the_papers():
    study = load()
    assert [point.name for point in study.points][:3] == [
        "resnet12 · classifier",
        "resnet12 · auxcnn",
        "resnet18 · classifier",
    ]
    assert (len(study.points), study.spec.repeats) == (10, 3)
    expected = {"image_size": 224, "epochs": 200, "batch_size": 8, "lr": 1e-3, "beta1": 0.5, "weights": "none"}
    assert study.points[1].settings.params.items() >= (expected | {"lambda_rec": 0.2, "lambda_adv": 1}).items()


@pytest.mark.parametrize("demo", [False, True])
@pytest.mark.parametrize("name", shipped_studies())
def test_every_shipped_study_loads(name, demo):
    study = Study.load(name, None if demo else "anywhere", demo=demo)
    assert study.points
    assert study.folder.name == name + "-demo" * demo
    if demo:
        assert all(point.settings.params.get("weights") != "imagenet" for point in study.points)


def test_set_pins_a_value_replaces_an_axis_and_sets_a_field():
    study = load("epochs=2", "backbone=resnet18,resnet50", "repeats=1", "lr=1e-4,3e-4", "split.val=0.1")
    assert {tuple(point.axes) for point in study.points} == {("backbone", "method", "lr")}
    assert {(p.settings.config.epochs, p.settings.config.lr) for p in study.points} == {(2, 1e-4), (2, 3e-4)}
    assert (len(study.points), study.spec.repeats, study.spec.split.val, study.spec.split.test_per_class) == (
        8,
        1,
        0.1,
        100,
    )


def test_set_chooses_arms_and_overrules_what_they_set(tmp_path):
    arms = {"plain": {}, "focal": {"loss": "focal", "epochs": 50}, "hard": {"hard_fraction": 0.25}}
    file = write_study(tmp_path / "arms.yaml", "x", grid={"arm": arms})
    points = load("arm=plain,focal", "epochs=2", study=file).points
    assert [(p.name, p.settings.config.loss, p.settings.config.epochs) for p in points] == [
        ("plain", "ce", 2),
        ("focal", "focal", 2),
    ]


@pytest.mark.parametrize(
    ("setting", "sentence"),
    [
        ("epoch=2", r"not 'epoch'; did you mean 'epochs'\?"),
        ("repeat=2", r"not 'repeat'; did you mean 'repeats'\?"),
        ("method=auxcn", r"not 'auxcn'; did you mean 'auxcnn'\?"),
        ("sampler=equal", r"sampler must be .* not 'equal'; did you mean 'equal_weight'\?"),
        ("epochs=many", "epochs must be a valid integer, not 'many'"),
        ("epochs=2.5", "epochs must be a valid integer, not 2.5"),
        ("epochs=yes", "epochs is not a yes-or-no setting"),
        ("epochs=0", "epochs must be at least 1, not 0"),
        ("lr=.inf", "lr must be a finite number, not inf"),
        ("repeats=0", "repeats must be greater than or equal to 1, not 0"),
        ("split.vall=0.1", r"no key 'vall'; did you mean 'val'\?"),
        ("lr=0.1,0.1", "must not repeat a value"),
        ("repeats=100000", "at most 20,000 trials, not 1,000,000"),
        ("baseline={method: plain}", "baseline.method must be on its axis, not 'plain'"),
        ("method=nowhere:Mine", "cannot be loaded: ModuleNotFoundError"),
        ("epochs", "--set takes KEY=VALUE"),
    ],
)
def test_a_wrong_setting_gets_one_sentence(setting, sentence):
    with pytest.raises(StudyError, match=sentence) as caught:
        load(setting)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        ("", "must hold keys"),
        ("params: {method: classifier}", "data is required"),
        ("data: x", "Every cell needs a method"),
        ("data: x\ngird: {}", r"no key 'gird'; did you mean 'grid'\?"),
        ("data: x\ndata: y", "line 2: 'data' is given twice"),
        ("data: x\nparams:\n\tmethod: classifier", "not valid YAML at line 3"),
        ("data: x\nparams: {method: classifier, lr: [1, 2]}", "several go under grid"),
        ("data: x\ngrid: {method: classifier}", "grid.method must be a valid list, not 'classifier'"),
        ("data: x\nparams: {method: classifier, lambda_rec: 1}", "not 'lambda_rec'"),
        ("data: x\nparams: {method: classifier}\ngrid: {lr: [1], arm: {a: {lr: 2}}}", "both lr and arm"),
    ],
)
def test_a_wrong_file_gets_one_sentence(tmp_path, text, sentence):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(StudyError, match=sentence):
        Study.load(tmp_path / "mine.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_study(tmp_path, encoding):
    text = shipped_studies()["covidx_depth_sweep"].read_text("utf-8")
    (tmp_path / "mine.yaml").write_text(text, encoding, newline="\r\n")
    assert Study.load(tmp_path / "mine.yaml").spec == load().spec


def test_only_a_shipped_study_with_no_data_place_at_all_becomes_a_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Study.load("covidx_depth_sweep").demo
    assert not Study.load(write_study(tmp_path / "mine.yaml", "missing")).demo
    (tmp_path / "data" / "covid-x").mkdir(parents=True)
    with pytest.raises(StudyError, match=r"did you mean 'data/covid-x'\?"):
        Study.load("covidx_depth_sweep").prepare()
    monkeypatch.setenv("STUDY_DATA", str(tmp_path / "absent"))
    with pytest.raises(StudyError, match="absent/covidx' does not"):
        Study.load("covidx_depth_sweep").prepare()


@pytest.mark.parametrize(
    ("arguments", "ending"),
    [
        (["covidx_depth_swep"], "did you mean 'covidx_depth_sweep'?"),
        (["covidx_depth_sweep", "--data", "imagse"], "did you mean 'images'?"),
    ],
)
def test_the_command_line_prints_the_sentence_and_nothing_else(tmp_path, arguments, ending):
    (tmp_path / "images").mkdir()
    process = cli("run", *arguments, cwd=tmp_path)
    assert (process.returncode, process.stdout, len(process.stderr.splitlines())) == (2, "", 1)
    assert process.stderr.strip().endswith(ending)
    assert not (tmp_path / "runs").exists()


def test_help_and_show_load_nothing_heavy():
    for arguments in (["--help"], ["run", "--help"], ["show", "covidx_depth_sweep"]):
        process = cli(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
        imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
        assert process.returncode == 0
        assert "typer" in imported
        assert not imported & {"torch", "ray", "mlflow", "pandas", "numpy"}


@pytest.mark.parametrize("text", ["*_COVIDx5.txt", "01", "yes", "Does it help: a, or #1?"])
def test_text_given_with_set_stays_text(text):
    spec = load(f"description={text}", f"data.table={text}", f"data.positive={text}").spec
    assert spec.description == spec.data.table == spec.data.positive == text


def test_an_arm_that_set_has_changed_says_so_and_stays_the_baseline():
    study = load("backbone=resnet18", "generator=true", "protocol=grouped", study="ultrasound_acgan")
    assert [point.axes["model"] for point in study.points] == [
        "acgan",
        "no_generator (generator overridden)",
        "resnet18",
        "vgg16 (backbone overridden)",
        "vgg19 (backbone overridden)",
    ]
    assert study.spec.baseline == {"model": "no_generator (generator overridden)"}


def test_null_removes_a_key():
    [point] = load("grid=null", "baseline=null", "method=classifier", "epochs=2").points
    assert point.settings.config.epochs == 2


@pytest.mark.parametrize("method", ["classifier", "auxcnn", "transfer", "acgan", "bigan", "autoencoder"])
def test_no_default_of_epochs_cuts_a_budget_of_steps_short(method):
    assert Schedule.of(resolve({"method": method, "steps": 10**6}).config, 20).steps == 10**6


def test_a_pretraining_must_change_its_backbone(tmp_path):
    def pretraining(**params):
        sources = {"first": {"data": "y", "params": params}}
        study = Study.load(write_study(tmp_path / "s.yaml", "x", {"weights": "first"}, pretraining=sources))
        return pretraining_of(study.points[0].settings, study.spec)

    assert pretraining(method="transfer").params["frozen"] is False
    for params in ({"method": "acgan"}, {"method": "transfer", "frozen": True}):
        with pytest.raises(StudyError, match="must train a backbone"):
            pretraining(**params)
