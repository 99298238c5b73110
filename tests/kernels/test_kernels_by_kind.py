"""The kernels for cycles, fingerprints, prose and motifs, against their definitions."""

import datetime
import itertools
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import skops.io
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.gaussian_process.kernels import ExpSineSquared
from sklearn.metrics import pairwise_distances

from mklearn import BayesianMKLRegressor, MKLClassifier, MKLRidge
from mklearn.kernels import GappedKmer, Linear, Periodic, Standardized, Tanimoto, Words
from tests.catalogue import each_with_kernels, make, outputs, targets
from tests.samples import dna

WORDS = ["good", "Bad", "not", "fit", "soft", "THIN", "é", "très"]


def gapped_kmers(sequence, length, matches, letters):
    strands = [sequence]
    if letters == "ACGT":
        strands.append(sequence[::-1].translate(str.maketrans("ACGT", "TGCA")))
    return Counter(
        (places, kmer)
        for strand in strands
        for start in range(len(strand) - length + 1)
        for places in itertools.combinations(range(length), matches)
        if set(kmer := tuple(strand[start + k] for k in places)) <= set(letters)
    )


def cosines(left, right):
    def dot(a, b):
        return sum(count * b[key] for key, count in a.items())

    def cosine(a, b):
        return dot(a, b) / np.sqrt(dot(a, a) * dot(b, b)) if a and b else float(a == b)

    return [[cosine(a, b) for b in right] for a in left]


@pytest.mark.parametrize(("alphabet", "letters"), [("dna", "ACGT"), ("protein", "ACGTN")])
@given(
    strings=st.lists(st.text("ACGTN-", max_size=24), min_size=1, max_size=5),
    shape=st.sampled_from([(1, 1), (3, 2), (4, 4), (5, 1), (7, 4)]),
)
def test_gapped_kmers_by_brute_force(instruction_set, alphabet, letters, strings, shape):
    counts = [gapped_kmers(own, *shape, letters) for own in strings]
    kernel = GappedKmer(*shape, alphabet=alphabet)
    assert_allclose(kernel(strings), cosines(counts, counts))
    assert_allclose(kernel(strings[:1], strings), cosines(counts[:1], counts))


def test_gapped_kmers_of_many_long_and_repetitive_sequences(rng):
    strings = ["A" * 700, "AT" * 300, *dna(1, rng, 600, 600), *dna(70, rng, 0, 40)]
    counts = [gapped_kmers(own, 6, 4, "ACGT") for own in strings]
    assert_allclose(GappedKmer(6, 4)(strings)[:4], cosines(counts[:4], counts))


def test_gapped_kmers_ignore_the_strand_and_the_spelling():
    same = ["GATTACAGGCTA", "TAGCCTGTAATC", " gauuacaggcua\n"]
    assert_allclose(GappedKmer()(same), 1)
    with pytest.raises(ValueError, match="Use Words for prose"):
        GappedKmer()(["a fine day, at last!", "rain"])


@pytest.mark.parametrize("form", [np.array, csr_matrix])
@pytest.mark.parametrize("density", [0.02, 0.5])
def test_tanimoto_on_bits_is_jaccards_index(form, density, rng):
    bits = rng.rand(300, 100) < density
    expected = 1 - pairwise_distances(bits, metric="jaccard")
    assert_allclose(Tanimoto()(form(1.0 * bits)), expected, atol=1e-12)
    assert_allclose(Tanimoto()(form(1.0 * bits[:3]), 1 * bits), expected[:3], atol=1e-12)


@given(arrays(float, (6, 3), elements=st.integers(-3, 9)))
def test_tanimoto_on_any_numbers_is_a_kernel(X):
    products, gram = X @ X.T, Tanimoto()(X)
    wholes = np.add.outer(*[products.diagonal()] * 2) - products
    assert_allclose(gram * wholes, products, atol=1e-9)
    assert np.linalg.eigvalsh(gram).min() > -1e-9


def test_periodic_is_scikit_learns(rng):
    X = rng.uniform(-50, 50, (40, 2))
    expected = ExpSineSquared(0.5, 7)
    assert_allclose(Periodic(7, 2.0)(X), expected(X[:, :1]) * expected(X[:, 1:]), atol=1e-12)


@pytest.mark.parametrize(
    "day", [86400, datetime.timedelta(1), pd.Timedelta(1, "D"), np.timedelta64(24, "h")]
)
def test_a_period_of_dates_and_its_default_width(day):
    hours = pd.DataFrame({"when": pd.date_range("2020-01-01", periods=48, freq="h")})
    expected = np.exp(-4 * np.sin(np.pi * np.arange(48) / 24) ** 2)
    assert_allclose(Periodic(day)(hours)[0], expected, atol=1e-9)


@pytest.mark.parametrize(("ngrams", "sublinear"), [(1, False), (2, True)])
def test_words_are_scikit_learns_tf_idf(ngrams, sublinear, rng):
    texts = [" ".join(rng.choice(WORDS, rng.randint(9))) for _ in range(300)]
    new = ["", "unheard of", "GOOD, good fit!", "00"]
    vectorizer = TfidfVectorizer(ngram_range=(1, ngrams), sublinear_tf=sublinear).fit(texts)
    expected = (vectorizer.transform(new + texts) @ vectorizer.transform(texts).T).toarray()
    kernel = Words(ngrams, sublinear=sublinear)
    assert_allclose(kernel(new + texts, texts), expected, atol=1e-12)
    assert_allclose(kernel.diag(texts), expected[len(new) :].diagonal())
    assert not kernel(["?", "!"]).any()


def test_a_weighted_text_counts_as_a_repeated_one(rng):
    texts = np.array([" ".join(rng.choice(WORDS, 4)) for _ in range(30)])
    y, counts = rng.randn(30), rng.randint(3, size=30)
    weighted = MKLRidge([Words()]).fit(texts, y, sample_weight=counts)
    repeated = MKLRidge([Words()]).fit(texts.repeat(counts), y.repeat(counts))
    assert_allclose(weighted.predict(texts), repeated.predict(texts), atol=1e-6)


def test_a_diagonal_is_measured_as_the_matrix_is(rng):
    X, kernel = rng.lognormal(size=(9, 2)), Standardized(Linear())
    assert_allclose(kernel.diag(X), kernel(X).diagonal())


@pytest.mark.parametrize(
    "make_kernel",
    [
        lambda: Periodic(0),
        lambda: Periodic("day"),
        lambda: Periodic(datetime.timedelta(-1)),
        lambda: GappedKmer(33),
        lambda: GappedKmer(4, 5),
        lambda: Words(0),
    ],
)
def test_bad_arguments_are_refused(make_kernel):
    with pytest.raises(ValueError, match="must be"):
        make_kernel()


def every_kind(n, rng):
    bits = {f"bit {k}": 1 * (rng.rand(n) < 0.3) for k in range(8)}
    text = [" ".join(rng.choice(WORDS, 4)) for _ in range(n)]
    X = pd.DataFrame({"hour": rng.uniform(0, 99, n), "text": text, "dna": dna(n, rng, 12, 20)})
    kernels = [
        Periodic(24, columns="hour"),
        Words(columns="text"),
        GappedKmer(4, 3, columns="dna"),
        Tanimoto(columns=list(bits)),
    ]
    score = np.sin(X.hour * np.pi / 12) + X.text.str.count("good") + X.dna.str.count("CG") / 2
    return X.assign(**bits), score.to_numpy() + bits["bit 0"] + 0.1 * rng.randn(n), kernels


@each_with_kernels
def test_every_estimator_takes_them_and_saves_them(name, rng):
    X, score, kernels = every_kind(60, rng)
    model = make(name, kernels)
    expected = outputs(model.fit(X, targets(model, score)), X)
    assert np.ptp(expected) > 0
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), X), expected)
    assert_allclose(outputs(model, X[7:8]), expected[7:8], atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"memory_limit": 4e6}, {"missing": "ignore"}])
def test_a_fit_equals_that_on_their_matrices(options, rng):
    X, score, kernels = every_kind(200, rng)
    matrices, y = [kernel(X) for kernel in kernels], score > np.median(score)
    model = MKLClassifier(kernels, penalty="l2", tol=1e-7, **options).fit(X, y)
    ready = MKLClassifier("precomputed", penalty="l2", tol=1e-7).fit(matrices, y)
    assert_allclose(model.decision_function(X), ready.decision_function(matrices), atol=2e-3)
    saved = skops.io.dumps(model)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))


def test_the_approximate_path_is_near_the_exact_one(rng):
    X, y, kernels = every_kind(700, rng)
    scores = [
        BayesianMKLRegressor(kernels, **options).fit(X[:500], y[:500]).score(X[500:], y[500:])
        for options in ({}, {"inference": "approximate", "memory_limit": 8e6})
    ]
    assert scores[0] > 0.85
    assert scores[1] > scores[0] - 0.05
