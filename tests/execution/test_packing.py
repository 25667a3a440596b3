from dataclasses import replace

import pytest

from study.config.sections import ResourcesSpec
from study.errors import StudyError
from study.execution.driver_client import find_address
from study.execution.packing import Packer
from study.execution.resources import Node, Request, choose_request
from study.plan.fit import Fit
from study.store.entries import Store
from study.worker.last_words import last_words_file

CPU, GPU = Request(1, gpu=False), Request(1, gpu=True)


def fit(key, work=1000.0, **fields):
    blank = Fit(key, key, "classifier", {}, {}, "", "", 0, "auc", start=None, awaits=False, code="", steps=1, work=work)
    return replace(blank, **fields)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def keys(pack):
    return [fit.key for fit in pack.fits]


def error(store, key):
    return (progress := store.progress(key)) and progress.error


def test_pretraining_goes_first_then_the_longest_and_none_before_what_it_awaits(store):
    fits = [fit("short"), fit("child", 9000, start="parent", awaits=True), fit("long", 5000), fit("parent", 200)]
    packer = Packer(store, fits, CPU, slots=2)
    packs = list(iter(lambda: packer.take(False), None))
    assert list(map(keys, packs)) == [["parent"], ["long"], ["short"]]
    store.write("records", "parent", {}, {})
    packer.settle(packs[0])
    assert keys(packer.take(False)) == ["child"]


def test_the_failure_of_a_pretraining_fails_all_that_await_it(store):
    fits = [fit("a"), fit("b", start="a", awaits=True), fit("c", start="b", awaits=True)]
    packer = Packer(store, fits, CPU, slots=1)
    pack = packer.take(False)
    store.update_progress("a", error="diverged")
    packer.settle(pack)
    assert (error(store, "c"), packer.waiting) == ("it awaits b, which failed", [])


def test_tiny_fits_share_a_trial_and_the_last_ones_are_spread(store):
    packer = Packer(store, [fit(str(n), 0.1) for n in range(2000)], CPU, slots=2)
    sizes = [len(pack.fits) for pack in iter(lambda: packer.take(False), None)]
    assert (sum(sizes), sizes[0], sizes[-4:]) == (2000, 32, [1, 1, 1, 1])


def test_fits_spread_over_the_gpus_with_even_work(store):
    packer = Packer(store, [fit(str(work), work) for work in (6, 5, 4, 3, 2, 1)], GPU, slots=3)
    assert [keys(pack) for pack in iter(lambda: packer.take(False), None)] == [["6", "1"], ["5", "2"], ["4", "3"]]


def test_a_lack_of_gpu_memory_halves_the_concurrent_fits_until_a_fit_fails_alone(store):
    packer, seen = Packer(store, [fit("huge", 9000), *map(fit, "abc")], GPU, slots=1), []
    while pack := packer.take(False):
        at_work = keys(pack)[: pack.terms.lanes]
        for key in keys(pack) if "huge" not in at_work else []:
            store.write("records", key, {}, {})
        if "huge" in at_work:
            seen.append(len(at_work))
            for key in at_work:
                store.update_progress(key, began=0)
            store.update_progress("huge", setback="CUDA out of memory", out_of_memory=True)
        packer.settle(pack)
    assert seen == [4, 2, 1, 1]
    assert "lower batch_size" in error(store, "huge")
    assert store.keys("records") == set("abc")


def test_a_fit_that_keeps_killing_its_process_fails_and_takes_no_other_with_it(store):
    packer = Packer(store, [fit("deadly", 9000), fit("bystander")], GPU, slots=1)
    while pack := packer.take(False):
        for key in keys(pack):
            store.update_progress(key, began=0)
        if keys(pack) == ["bystander"]:
            store.write("records", "bystander", {}, {})
        packer.settle(pack)
    assert "kept dying" in error(store, "deadly")
    assert store.keys("records") == {"bystander"}


def test_a_crash_counts_against_the_fit_that_crashed_and_no_other(store):
    packer, tries = Packer(store, [fit("bystander", 9000), fit("deadly"), fit("other")], GPU, slots=1), []
    while pack := packer.take(False):
        tries.append(keys(pack))
        for key in keys(pack):
            store.update_progress(key, began=0)
            if "deadly" not in keys(pack):
                store.write("records", key, {}, {})
        with last_words_file(store, "deadly") as file:
            file.write_text('Fatal Python error: Bus error\n\nStack:\n  File "/home/me/net.py", line 7 in step')
            packer.settle(pack)
    assert error(store, "deadly") == "its process crashed (Bus error) at net.py, line 7; see ray.log"
    assert sorted(tries[1:]) == [["bystander", "other"], ["deadly"], ["deadly"]]


def test_deaths_between_checkpoints_never_fail_a_fit(store):
    packer = Packer(store, [fit("spot")], CPU, slots=1)
    for step in range(1, 20):
        pack = packer.take(False)
        store.update_progress("spot", began=0, saved_at=step)
        packer.settle(pack)
    assert (error(store, "spot"), packer.take(False).terms.cpu_factor) == (None, 1)


@pytest.mark.parametrize(
    ("spec", "nodes", "fits", "expected"),
    [
        ({}, [Node(2, 0)], 30, Request(1, False)),
        ({}, [Node(16, 0), Node(4, 0)], 4, Request(4, False)),
        ({}, [Node(0, 0), Node(4, 1)], 1, Request(1, True)),
        ({"gpus": 0.2}, [Node(4, 1)], 9, Request(1, True, lanes=5)),
        ({"gpus": 0, "cpus": 3}, [Node(4, 1)], 9, Request(3, False)),
    ],
)
def test_the_request_follows_from_the_hardware_unless_the_study_says(spec, nodes, fits, expected):
    assert choose_request(ResourcesSpec(**spec), nodes, fits) == expected


@pytest.mark.parametrize("spec", [{"cpus": 9}, {"cpus": 8, "gpus": 1}])
def test_a_request_that_no_single_node_can_meet_is_refused(spec):
    with pytest.raises(StudyError, match="which no node has"):
        choose_request(ResourcesSpec(**spec), [Node(8, 0), Node(4, 1)], 1)


def test_the_flag_outranks_the_variable_and_a_client_address_is_refused(monkeypatch):
    assert find_address(None) is None
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    assert [find_address(given) for given in (None, "head:6379", "local")] == ["auto", "head:6379", None]
    with pytest.raises(StudyError, match="--cluster"):
        find_address("ray://head:10001")


def test_a_node_that_cannot_write_to_the_store_fails_its_fit_with_that_cause(store):
    packer = Packer(store, [fit("a")], CPU, slots=1)
    while pack := packer.take(False):
        packer.settle(pack, "access denied")
    assert error(store, "a") == "access denied"
