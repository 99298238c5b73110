import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

from mklearn import MKLClassifier
from mklearn.kernels import Gaussian, Spectrum, WeightedDegree
from tests import truth
from tests.checks import check
from tests.samples import dna

texts = st.lists(st.text("AC\0é𝔘", max_size=40), min_size=1, max_size=6)


def column(strings):
    return np.array(strings, dtype=object)[:, None]


@pytest.mark.parametrize("kind", [Spectrum, WeightedDegree])
@given(left=texts, right=texts, size=st.sampled_from([1, 2, 3, 8, 30]))
def test_values_by_brute_force(instruction_set, kind, left, right, size):
    kernel, right = kind(size), right + left
    assert_allclose(kernel(left, right), truth.gram(kernel, column(left), column(right)))
    assert_allclose(kernel.diag(left), truth.gram(kernel, column(left)).diagonal())


@pytest.mark.parametrize(
    "kernel", [Spectrum(2), Spectrum(6), Spectrum(31), Spectrum(40), WeightedDegree(20)], ids=repr
)
def test_many_long_strings_that_share_long_words(kernel, rng, monkeypatch):
    monkeypatch.setattr("mklearn.kernels._strings.CHUNK", 1000)
    shared = dna(1, rng, 45, 45)[0]
    strings = [shared + own for own in dna(270, rng, 0, 30)]
    expected = truth.gram(kernel, column(strings[:3]), column(strings))
    assert_allclose(kernel(strings)[:3], expected)
    assert_allclose(kernel(strings[:3], strings), expected)


@pytest.mark.parametrize("form", [list, tuple, np.array, np.bytes_, column])
def test_ways_to_give_strings(form):
    strings = ["0101", "0110", "1101"]  # They are numerals, and must stay strings.
    given = np.array(strings, dtype=form) if form is np.bytes_ else form(strings)
    assert_allclose(Spectrum(2)(given), truth.gram(Spectrum(2), column(strings)))


@pytest.mark.parametrize("normalize", ["mean_diagonal", "cosine"])
def test_a_fit_reaches_the_conic_optimum(normalize, rng):
    strings = ["", "A", *dna(40, rng, 5, 25)]
    y = np.array(["TA" in text[:12] for text in strings])
    kernels = [Spectrum(1), Spectrum(2), Spectrum(5), WeightedDegree(3)]
    check(column(strings), y, kernels, normalize=normalize)


def test_each_kernel_finds_its_kind_of_motif(rng):
    y, kernels = np.arange(200) % 2, [Spectrum(5), WeightedDegree(5)]
    for winner, places in enumerate([rng.randint(0, 40, 200), np.full(200, 7)]):
        strings = [
            text[:at] + "GATTACAG" + text[at + 8 :] if label else text
            for text, at, label in zip(dna(200, rng, 50, 50), places, y, strict=True)
        ]
        assert cross_val_score(MKLClassifier(kernels), strings, y, cv=3).mean() > 0.9
        assert MKLClassifier(kernels).fit(strings, y).kernel_weights_[winner] > 0.3


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Spectrum(0), "k must be"),
        (lambda: WeightedDegree(2.5), "degree must be"),
        (lambda: Spectrum(name="mine")([[1.0], [2.0]]), '"mine" needs strings'),
        (lambda: Spectrum(name="mine")([["A", "C"]]), '"mine" reads one column'),
        (lambda: Spectrum(name="mine")(["ACG", None]), 'NaN.*"mine"'),
        (lambda: MKLClassifier([Spectrum()]).fit(["ACGT", "TTTT"], [0, 1]).predict("ACG"), "list"),
        (lambda: MKLClassifier([Gaussian()]).fit(["ACGT", "TT"], [0, 1]), "numbers.*Spectrum"),
        (lambda: Spectrum(alphabet="latin"), "alphabet must be"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()
