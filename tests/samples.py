"""Small problems that the tests share."""

import numpy as np

from mklearn.kernels import Delta, Gaussian, Laplacian, Linear, Polynomial, Spectrum, WeightedDegree


def classification(n=60, n_classes=2, seed=0):
    """Five features, of which the first three decide the class, with noise."""
    rng = np.random.RandomState(seed)
    X = rng.randn(n, 5)
    score = X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * X[:, 2] ** 2 + 0.4 * rng.randn(n)
    return X, np.argsort(np.argsort(score)) * n_classes // n


def regression(n=60, seed=0):
    X = classification(n, seed=seed)[0]
    return X, 3 + X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * np.random.RandomState(seed + 1).randn(n)


def mixed_kernels():
    """Kernels for both kinds of store, on three views."""
    return [
        Gaussian(0.1, columns=[0, 1, 2]),
        Gaussian(1.0, columns=[0, 1, 2]),
        Linear(columns=[0, 1, 2]),
        Gaussian(0.5, columns=[1]),
        Polynomial(2, columns=[1]),
        Gaussian(0.3, columns=[3, 4]),
        Polynomial(3, gamma=0.5, columns=[3, 4]),
    ]


def dna(n, rng, shortest=20, longest=20):
    return ["".join(rng.choice(list("ACGT"), rng.randint(shortest, longest + 1))) for _ in range(n)]


def patients(n=45, seed=0):
    """Return columns of numbers, categories and sequences, and a score that needs all three."""
    rng = np.random.RandomState(seed)
    has_motif = rng.rand(n) < 0.5
    columns = {
        "age": rng.randint(30, 80, n),
        "stage": rng.choice(["I", "II", "III"], n).tolist(),
        "rna_1": rng.randn(n),
        "rna_2": rng.randn(n),
        "read": [
            s[:5] + "TATAAT" + s[11:] if m else s
            for s, m in zip(dna(n, rng), has_motif, strict=True)
        ],
    }
    is_late = np.array(columns["stage"]) == "III"
    return columns, columns["rna_1"] + 1.5 * is_late + 2 * has_motif + 0.2 * rng.randn(n)


def patient_kernels():
    return [
        Gaussian(0.01, columns="age", view="clinical"),
        Delta(columns="stage", view="clinical"),
        Gaussian(0.3, columns=["rna_1", "rna_2"], view="rna"),
        Laplacian(0.5, columns=["rna_1", "rna_2"], view="rna"),
        Spectrum(3, columns="read"),
        WeightedDegree(4, columns="read"),
    ]


def every_kind(n=60, seed=0):
    """Return a column of each kind that has kernels of its own, and a score that needs them all."""
    rng = np.random.RandomState(seed)
    hours = np.sort(rng.choice(24 * 30, n, replace=n > 24 * 30))
    is_glad, has_motif, bits = rng.rand(n) < 0.5, rng.rand(n) < 0.5, rng.rand(n, 36) < 0.15
    words, vectors = [f"{a}{b}o" for a in "bdfgk" for b in "aeiu"], rng.randn(n, 5)
    columns = {
        "dose": rng.randn(n),
        "shop": [f"shop {k}" for k in rng.randint(4, size=n)],
        "when": np.datetime64("2021-03-01", "us") + hours.astype("timedelta64[h]"),
        "review": [" ".join([*rng.choice(words, 5), "fine" if own else "poor"]) for own in is_glad],
        "title": [" ".join(rng.choice(words, 3)) for _ in range(n)],
        "read": [
            read[:7] + ("GATTACAGG" if own else read[7:16]) + read[16:]
            for read, own in zip(dna(n, rng, 24, 24), has_motif, strict=True)
        ],
        "embedding": vectors.tolist(),
    } | {f"bit {k}": bits[:, k].astype(int) for k in range(36)}
    score = columns["dose"] + 1.4 * np.sin(hours * np.pi / 12) + 2 * is_glad + 2 * has_motif
    return columns, score + vectors[:, 0] + 2 * bits[:, 0] + 0.2 * rng.randn(n)
