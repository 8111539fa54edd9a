import pytest

from core.graphs.labels import named_labels, require_model_classes
from core.methods.config import JobConfig, check_job
from tests.support.builders import Stack, packed
from ugprompt.errors import InputError
from ugprompt.npz import to_bytes


@pytest.mark.parametrize(
    ("labels", "classes", "y", "names"),
    [
        (["2", "1"], None, [1, 0], ["1", "2"]),
        (["1", "-1", ""], None, [1, 0, -1], ["-1", "1"]),
        (["10", "9"], None, [1, 0], ["9", "10"]),
        (["0", "2.0", "NA"], None, [0, 2, -1], None),
        (["0.0e+00", "1E+00"], None, [0, 1], None),
        (["TRUE", "false"], None, [1, 0], None),
        (["NA", "EU ", ""], None, [1, 0, -1], ["EU", "NA"]),
        (["safe", "toxic"], ["toxic", "safe"], [1, 0], ["toxic", "safe"]),
        (["-1", "0", "1"], ["0", "1"], [-1, 0, 1], ["0", "1"]),
        (["-1", "0", "1"], ["-1", "0", "1"], [0, 1, 2], ["-1", "0", "1"]),
    ],
)
def test_labels_become_classes_in_the_stated_order(labels, classes, y, names):
    found, found_names = named_labels(labels, classes)
    assert (found.tolist(), found_names) == (y, names)


@pytest.mark.parametrize(
    ("labels", "classes", "message"),
    [
        (["-1", "0", "1"], None, "may be a class"),
        (["safe", "toxic", "Toxic"], None, "both 'Toxic' and 'toxic'"),
        (["0", "1", "#DIV/0!"], None, "both '#DIV/0!' and '1'"),
        (["0.25", "1"], None, "Regression"),
        (["a", "c"], ["a", "b"], "'c' is not among"),
    ],
)
def test_doubtful_labels_are_refused(labels, classes, message):
    with pytest.raises(InputError, match=message):
        named_labels(labels, classes)


def test_sorted_labels_stand_for_a_models_classes_only_if_all_are_there():
    require_model_classes(["1", "2"], 2, ["safe", "toxic"])
    with pytest.raises(InputError, match="3 classes"):
        require_model_classes(["1", "2"], 3, None)
    with pytest.raises(InputError, match="option classes"):
        require_model_classes(["active", "idle"], 2, ["safe", "toxic"])


def test_a_job_minds_absent_classes_only_if_it_uses_the_labels():
    graphs = packed({"x": [[0] * 6] * 2, "edges": [], "ptr": [0, 1, 2], "y": ["2", "3"]})
    program = Stack(classes=3).frozen().program
    check_job(JobConfig(), program, graphs, None)
    with pytest.raises(InputError, match="option classes"):
        check_job(JobConfig(use_labels=True), program, graphs, None)


def test_minus_one_and_one_in_an_array_are_never_read_as_unlabeled_by_accident(read):
    file = to_bytes({"x": [1, 2], "edge_index": [], "ptr": [0, 1, 2], "y": [1, -1]})
    with pytest.raises(InputError, match="option classes"):
        read("a.npz", file)
    assert read("a.npz", file, classes=[-1, 1]).y.tolist() == [1, 0]
    assert read("a.npz", file, classes=[0, 1]).y.tolist() == [1, -1]
    assert read("a.npz", file, ignore=["y"]).y is None
