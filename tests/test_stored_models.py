"""Models pickled in format version 1 still work, and so do that release's documented examples."""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone

VERSION_1 = Path(__file__).parent / "stored" / "version_1"
RECORDS = pickle.loads((VERSION_1 / "models.pickle").read_bytes())
EXAMPLES = sorted(VERSION_1.glob("*_examples.txt"))

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    pytest.mark.filterwarnings("ignore:The groups parameter is ignored"),
]


@pytest.mark.parametrize("name", RECORDS)
def test_stored_model_gives_its_stored_outputs(name):
    record = RECORDS[name]
    model = pickle.loads(record["model"])
    assert all(hasattr(model, attribute) for attribute in record["attributes"])
    for method, expected in record["outputs"].items():
        compare = assert_allclose if expected.dtype.kind == "f" else assert_array_equal
        compare(getattr(model, method)(record["X"]), expected)
    with config_context(enable_metadata_routing=True):
        score = model.score(record["X"], record["y"], **record["score_metadata"])
    assert score == pytest.approx(record["score"], rel=1e-6)


@pytest.mark.parametrize("name", RECORDS)
def test_clone_of_stored_model_refits_to_the_stored_predictions(name):
    record = RECORDS[name]
    model = clone(pickle.loads(record["model"]))
    with config_context(enable_metadata_routing=True):
        model.fit(record["X"], record["y"], **record["metadata"])
    method = "predict_proba" if "predict_proba" in record["outputs"] else "predict"
    # A relative gap of 1e-8 fixes the coefficients to about its square root.
    assert_allclose(getattr(model, method)(record["X"]), record["outputs"][method], atol=1e-3)


@pytest.mark.parametrize(
    "name", [name for name in RECORDS if name.startswith(("divergence", "wasserstein", "entropic"))]
)
def test_worst_case_of_stored_model_equals_its_objective(name):
    record = RECORDS[name]
    model = pickle.loads(record["model"])
    worst = model.worst_case(record["X"], record["y"])
    value = worst.objective if name.startswith("entropic") else worst.value
    assert value == pytest.approx(model.objective_, rel=1e-7)
    assert model.radius_ == model.radius


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_documented_examples_of_version_1_run(path):
    namespace = {}
    exec(path.read_text(encoding="utf-8"), namespace)
    assert {"model", "EXPERIMENT"} & namespace.keys()
