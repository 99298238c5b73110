"""Which kernels the columns of a raw table get."""

import uuid

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from scipy.sparse import random as sparse_random

from mklearn import MKLClassifier
from mklearn.kernels import (
    Delta,
    GappedKmer,
    Gaussian,
    Laplacian,
    Linear,
    Masked,
    Spectrum,
    WeightedDegree,
    Words,
    propose_kernels,
)
from tests.catalogue import (
    NUMBERS_ONLY,
    each_library,
    each_with_kernels,
    make,
    make_frame,
    outputs,
    targets,
)
from tests.samples import dna, patients

COLUMNS, SCORE = patients(60)
FRAME, y = pd.DataFrame(COLUMNS), np.median(SCORE) < SCORE
RANDOM = np.random.RandomState(1)
TOGETHER = [Gaussian] * 3 + [Laplacian] * 2 + [Linear]
APART = [Gaussian, Gaussian, Linear]


def columns_read(kernels):
    return {column for kernel in kernels for column in kernel.columns}


@each_library
def test_kernels_follow_the_kinds_of_the_columns(library):
    genes = {f"g{k}": RANDOM.randn(len(y)) for k in range(70)}
    notes = [f"seen on day {k} of the trial" for k in range(len(y))]
    frame = make_frame(library, COLUMNS | genes | {"smokes": y, "notes": notes})
    kernels = propose_kernels(frame, {"clinical": ["age", "stage"], "genes": list(genes)})
    kinds = {}
    for kernel in kernels:
        kinds.setdefault((kernel.view, *kernel.columns), []).append(type(kernel.kernel))
    assert kinds == {
        ("clinical", "age", "stage"): TOGETHER,
        ("clinical", "age"): APART,
        ("clinical", "stage"): [Delta],
        ("genes", *genes): TOGETHER,
        (None, "rna_1", "rna_2", "smokes"): TOGETHER,
        (None, "rna_1"): APART,
        (None, "rna_2"): APART,
        (None, "read"): [Spectrum, WeightedDegree, GappedKmer],
        (None, "smokes"): [Delta],
        (None, "notes"): [Words, Words],
    }
    importances = MKLClassifier(kernels).fit(frame, y).view_importances_
    assert max(importances, key=importances.get) == "smokes"


@pytest.mark.parametrize(
    "name", ["classifier", "regressor", "ridge", "classifier_cv", "ridge_cv", "lpboost_mkl"]
)
def test_the_default_is_the_proposal(name):
    models = make(name), make(name, propose_kernels(FRAME))
    default, proposed = (model.fit(FRAME, targets(model, SCORE)) for model in models)
    assert_array_equal(default.kernel_names_, proposed.kernel_names_)
    assert_array_equal(outputs(default, FRAME), outputs(proposed, FRAME))


def test_it_says_what_it_cannot_use():
    frame = FRAME.assign(seen=[{1}] * len(y), empty=np.nan, grade=pd.Categorical(y + 1))
    with pytest.warns(UserWarning, match='"seen", "empty": it holds no values'):
        assert propose_kernels(frame)[-1] == Masked(Delta(columns="grade"))
    with pytest.raises(ValueError, match='No kernel is proposed for column "seen"'):
        MKLClassifier().fit(frame[["seen"]], y)
    with pytest.raises(ValueError, match=r"View 'rna'.*no column named 'rna_3'"):
        propose_kernels(FRAME, {"rna": ["rna_3"]})


IDENTIFIERS = {
    "row numbers": np.arange(60),
    "floats from 1": np.arange(60.0) + 1,
    "numbered names": [f"Patient {k}" for k in range(60)],
    "numerals": list(map(str, range(60))),
    "padded": [f"{k:05}" for k in range(60)],
    "codes": [f"P{k}" for k in range(60)],
    "a replicate": [f"P{k % 58}" for k in range(60)],
    "letters": ["".join(RANDOM.choice(list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"), 7)) for _ in range(60)],
    "categorical": pd.Categorical([f"P{k}" for k in range(60)]),
    "uuids": [str(uuid.UUID(bytes=RANDOM.bytes(16))) for _ in range(60)],
    "barcodes": [f"TCGA-A{k % 7}-{k:04}-01A-11R" for k in range(60)],
    "long integers": 2**60 + np.arange(60),
}
MEASUREMENTS = {
    "years": np.arange(1960, 2020),
    "temperatures": RANDOM.permutation(np.arange(100, 400, 5)),
    "slugs": [f"{a}-{b}" for a in ("Red", "Old", "Big", "Wet", "Shy", "New") for b in "abcdefghij"],
    "ranks": RANDOM.permutation(60),
    "titles": [
        f"{a} {b}" for a in ("red", "old", "big", "wet", "shy", "new") for b in "abcdefghij"
    ],
    "ages": RANDOM.randint(20, 90, 60),
    "prices": RANDOM.randint(10**4, 10**6, 60),
    "a grid": np.linspace(0, 10, 60),
    "days": pd.date_range("2020-01-01", periods=60),
    "seconds": 3600 * np.arange(60),
    "short reads": dna(60, RANDOM, 8, 8),
    "peptides": ["".join(RANDOM.choice(list("ACDEFGHIKLMNPQRSTVWY"), 9)) for _ in range(60)],
    "centres": [f"C{k % 20}" for k in range(60)],
}


@pytest.mark.parametrize("kind", IDENTIFIERS)
def test_an_identifier_is_left_out_by_name(kind):
    frame = FRAME.assign(key=IDENTIFIERS[kind])
    with pytest.warns(UserWarning, match='"key": it only seems to name or number the rows'):
        assert propose_kernels(frame) == propose_kernels(FRAME)
    assert "key" in columns_read(propose_kernels(frame, {"wanted": "key"}))
    assert columns_read(propose_kernels(frame[["key"]])) == {"key"}


@pytest.mark.parametrize("kind", MEASUREMENTS)
def test_other_distinct_values_stay(kind):
    assert "key" in columns_read(propose_kernels(FRAME.assign(key=MEASUREMENTS[kind])))


@pytest.mark.parametrize("label", ["id", "PatientID", "sample_id", "Unnamed: 0", "USUBJID", "row"])
def test_numbers_whose_label_says_so_are_identifiers(label):
    with pytest.warns(UserWarning, match="only seems to name"):
        found = propose_kernels(FRAME.assign(**{label: 7 * RANDOM.permutation(900)[:60]}))
    assert found == propose_kernels(FRAME)
    visits = FRAME.assign(**{label: 100 + np.arange(60) // 3})
    assert Masked(Delta(columns=label)) in propose_kernels(visits)


@pytest.mark.parametrize("label", ["acid", "body mass index", "valid", "row_count", "paid"])
def test_other_labels_say_nothing(label):
    assert label in columns_read(propose_kernels(FRAME.assign(**{label: 7 * np.arange(60)})))


def test_row_numbers_are_known_in_a_shuffled_dataframe():
    frame = FRAME.assign(key=np.arange(1, 61)).sample(40, random_state=0)
    with pytest.warns(UserWarning, match='"key"'):
        assert "key" not in columns_read(propose_kernels(frame))


def test_ranks_are_not_identifiers():
    ranks = RANDOM.rand(60, 6).argsort(axis=0)
    assert columns_read(propose_kernels(np.column_stack([ranks, SCORE]))) == set(range(7))


@each_with_kernels
@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
def test_row_numbers_cannot_leak_sorted_targets(name, form):
    noise, model = RANDOM.randn(60, 2), make(name)
    rows, sorted_targets = np.column_stack([np.arange(60), noise]), targets(model, np.sort(SCORE))
    with pytest.warns(UserWarning, match='column "0"') as caught:
        model.fit(form(rows), sorted_targets)
    assert sum('column "0"' in str(warning.message) for warning in caught) == 1
    assert_allclose(outputs(model, form(rows * [-5, 1, 1])), outputs(model, form(rows)))


def test_case_and_rna_do_not_change_a_sequence():
    reads = COLUMNS["read"]
    expected = MKLClassifier().fit(reads, y).decision_function(reads)
    masked = [read[: k % 9] + read[k % 9 : 14].lower() + read[14:] for k, read in enumerate(reads)]
    as_rna = [read.replace("T", "U") + "\n" for read in reads]
    for train, new in ((masked, masked), (reads, masked), (as_rna, reads)):
        model = MKLClassifier(propose_kernels(train)).fit(train, y)
        assert_allclose(model.decision_function(new), expected)


@pytest.mark.parametrize("formula", [Spectrum, WeightedDegree])
@pytest.mark.parametrize(("alphabet", "others"), [("dna", "NRY-"), ("protein", "XB*-")])
def test_an_ambiguity_code_matches_nothing(rng, formula, alphabet, others):
    reads = ["".join(rng.choice(list(3 * "ACGT" + others), 15)) for _ in range(12)]
    reads[0] = others[0] * 15

    def unmatched(strings, first):  # Every code becomes a letter that occurs nowhere else.
        letters = iter(map(chr, range(first, first + 999)))
        return ["".join(next(letters) if c in others else c for c in s) for s in strings]

    expected = formula(2)(unmatched(reads, 1000), unmatched(reads, 3000))
    assert_allclose(formula(2, alphabet=alphabet)(reads), expected)
    assert_allclose(formula(2, alphabet=alphabet).diag(reads), expected.diagonal())
    assert propose_kernels([*dna(12, rng), "ACGTNNNNNNRYACGTacgt"])[0].kernel.alphabet == "dna"


def test_very_many_columns_get_few_kernels_and_stay_sparse():
    rows = sparse_random(80, 200_000, 1e-4, random_state=np.random.default_rng(0), format="csr")
    model = MKLClassifier().fit(rows, np.arange(80) % 2)
    assert len(model.kernel_weights_) <= 7
    assert model.support_vectors_.nnz <= rows.nnz
    assert model.score(rows, np.arange(80) % 2) > 0.9


def test_composition_is_read_from_sequences_of_very_unequal_length(rng):
    is_rich, lengths = rng.rand(200) < 0.5, (10 ** rng.uniform(1.7, 3.3, 200)).astype(int)
    reads = [
        "".join(rng.choice(list("ACGT" + "CG" * rich), length))
        for rich, length in zip(is_rich.tolist(), lengths, strict=True)
    ]
    assert MKLClassifier().fit(reads[:100], is_rich[:100]).score(reads[100:], is_rich[100:]) > 0.93
    counts = Spectrum()(reads)
    sizes = np.sqrt(counts.diagonal())
    assert_allclose(Spectrum(unit_length=True)(reads), counts / np.outer(sizes, sizes))


@pytest.mark.parametrize("name", NUMBERS_ONLY)
def test_row_numbers_are_left_out_where_the_kernels_are_not_an_argument(name):
    rows, model = np.column_stack([np.arange(60), np.sort(SCORE) + RANDOM.randn(60)]), make(name)
    with pytest.warns(UserWarning, match='olumn "0"'):
        model.fit(rows, targets(model, np.sort(SCORE)))
    assert_allclose(outputs(model, rows * [-5, 1]), outputs(model, rows))
