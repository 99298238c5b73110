"""Joining tables on their row labels. AnnData and MuData are read without importing either."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mklearn.common.arrays import Indices
from mklearn.common.memory import require_memory
from mklearn.common.messages import name_some
from mklearn.common.text import text_table
from mklearn.inputs.row_labels import as_texts, row_labels_of


class Views(dict[Hashable, list[Any]]):
    """What `join_views` returns beside X: a dict from each part's name to its columns.

    Those are labels of a dataframe, or positions in a sparse matrix.

    Attributes
    ----------
    rows : pandas.Index
        The labels of X's rows. `y.loc[views.rows]` puts an outcome in their order.
    columns : dict
        For each part, a dict from its own labels to the columns of X. `read_gmt` takes one.
    names : list of str
        A name for each column of X, which a sparse matrix cannot hold.
    shared : dict
        For each part, how many of its samples another part has too, and how many it has. Printing
        the views shows those.
    """

    rows: Any
    names: list[str]
    columns: dict[Hashable, dict[str, Any]]
    shared: dict[Hashable, tuple[int, int]]

    def __repr__(self) -> str:
        counts = [
            (name, len(own), *vars(self).get("shared", {}).get(name, "??")[::-1])
            for name, own in self.items()
        ]
        rows = [list(map(str, row)) for row in counts]
        return "\n".join(text_table(("view", "columns", "samples", "shared"), rows))


class Part(NamedTuple):
    values: Any  # a pandas dataframe, or a sparse matrix
    rows: Any  # a pandas index
    columns: tuple[str, ...]


def join_views(parts: Any) -> tuple[Any, Views]:
    """Put several sources side by side, with their rows matched by label.

    X has every sample that any part has, in the order in which they first appear. A part that lacks
    a sample has NaN in all its columns there, which is a missing view: the default kernels take it,
    and others do under `missing="ignore"`. Labels are compared as text. An unnamed index of
    integers is refused, and so are labels that differ only in case, punctuation, blanks or leading
    zeros. A column label that two parts share gets the part's name, as in "TP53 (rna)".

    Parameters
    ----------
    parts : dict or MuData
        From each view's name to a pandas dataframe or series, or an AnnData, with a row for each
        sample. To add a MuData's annotations, give `{**data.mod, "clinic": data.obs[["age"]]}`.

    Returns
    -------
    X : pandas dataframe, or CSR matrix if any part is sparse
        The joined table, with a row for each sample.
    views : Views
        For `per_view`, `propose_kernels`, or a Bayesian estimator's `views`.

    Examples
    --------
    >>> import pandas as pd
    >>> rna = pd.DataFrame({"TP53": [1.5, 0.2]}, index=["p1", "p2"])
    >>> X, views = join_views({"rna": rna, "clinic": pd.Series({"p2": 61.0}, name="age")})
    >>> X
        TP53   age
    p1   1.5   NaN
    p2   0.2  61.0
    >>> views
    view    columns  samples  shared
    rna     1        2        1
    clinic  1        1        1
    """
    given = getattr(parts, "mod", parts)
    if not (isinstance(given, Mapping) and given):
        raise ValueError(
            "parts must be a MuData, or a dict from each view's name to a dataframe or an AnnData; "
            f"got {'an empty one' if isinstance(given, Mapping) else type(parts).__name__}."
        )
    read = {name: _read_part(name, part) for name, part in given.items()}
    for name, part in read.items() if len(read) > 1 and given is parts else ():
        _refuse_row_numbers(name, part.rows)
    views = Views()
    views.names = _distinct_labels(read)
    places = _match_rows(read, views, getattr(parts, "obs_names", None))
    if any(sparse.issparse(part.values) for part in read.values()):
        columns: Any = range(len(views.names))
        blocks = [_sparse_block(name, read[name], places[name], len(views.rows)) for name in read]
        X = sparse.hstack(blocks, format="csr")
    else:
        import pandas as pd

        columns, everyone = views.names, range(len(views.rows))
        frames = [read[name].values.set_axis(places[name]).reindex(everyone) for name in read]
        X = pd.concat(frames, axis=1).set_axis(views.rows).set_axis(columns, axis=1)
    remaining = iter(columns)
    views.columns = {name: dict(zip(read[name].columns, remaining, strict=False)) for name in read}
    views.update((name, list(own.values())) for name, own in views.columns.items())
    return X, views


def _read_part(name: Hashable, part: Any) -> Part:
    import pandas as pd

    if hasattr(part, "var_names") and (values := getattr(part, "X", None)) is not None:
        # Slicing reads a backed matrix, and leaves its file open.
        values = values if sparse.issparse(values) else values[:]
        values = values if sparse.issparse(values) else pd.DataFrame(np.asarray(values))
        rows, columns = part.obs_names, part.var_names
    elif row_labels_of(part) is not None:
        values = part if part.ndim == 2 else part.to_frame(name if part.name is None else part.name)
        rows, columns = values.index, values.columns
        if len(columns) and all(getattr(own, "fill_value", None) == 0 for own in values.dtypes):
            values = values.sparse.to_coo()
    else:
        raise ValueError(
            f"Part {name!r} is a {type(part).__name__} without labelled rows of values. Give an "
            "AnnData that has an X, or a pandas dataframe whose index names the samples, as "
            'to_pandas().set_index("sample") makes of other dataframes.'
        )
    if 0 in values.shape:
        raise ValueError(f"Part {name!r} is empty: its shape is {values.shape}.")
    if rows.to_frame().isna().to_numpy().any():
        raise ValueError(f"Part {name!r} has a row without a label. Name that sample, or drop it.")
    for noun, labels in (("row", as_texts(rows)), ("column", as_texts(columns))):
        if repeats := [label for label, count in Counter(labels).items() if count > 1]:
            raise ValueError(
                f"Part {name!r} has the {noun} label {name_some(repeats)} more than once. Merge, "
                "rename or drop the repeats."
            )
    return Part(values, rows, as_texts(columns))


def _refuse_row_numbers(name: Hashable, rows: Any) -> None:
    is_counted = as_texts(rows) == tuple(map(str, range(len(rows))))  # as AnnData's default is
    if rows.names == [None] and (rows.dtype.kind in "iuf" or is_counted):
        raise ValueError(
            f"Part {name!r} has an unnamed index of integers, which are row numbers and name no "
            'sample. Label its rows, as set_index("sample") does; or if the numbers do name the '
            'samples, say so with rename_axis("sample").'
        )


def _refuse_other_spellings(texts: dict[Hashable, tuple[str, ...]]) -> None:
    """Raise if two parts name a sample alike but for case, punctuation, blanks or leading zeros."""
    for (name, own), (other, theirs) in combinations(texts.items(), 2):
        unmatched = {_folded(text): text for text in set(theirs) - set(own)}
        for text in sorted(set(own) - set(theirs)):
            if _folded(text) in unmatched:
                raise ValueError(
                    f"Part {name!r} has the sample {text!r}, and part {other!r} has "
                    f"{unmatched[_folded(text)]!r}. If they are one, spell the labels alike; if "
                    "not, tell them apart by more than case, punctuation, blanks or zeros."
                )


def _folded(text: str) -> str:
    """Keep the letters and the numbers. R puts an X before a name that starts with a digit."""
    text = re.sub(r"^x(?=\d)", "", text.casefold())
    return re.sub(r"[^\w#]|_", "", re.sub(r"0*(\d+)", r"#\1", text))


def _match_rows(parts: dict[Hashable, Part], views: Views, order: Any) -> dict[Hashable, Indices]:
    """Set the rows of `views`, in any `order` that is given, and return each part's places."""
    texts = {name: as_texts(part.rows) for name, part in parts.items()}
    _refuse_other_spellings(texts)
    counts = Counter(text for own in texts.values() for text in own)
    views.shared = {
        name: (sum(counts[t] > 1 for t in own), len(own)) for name, own in texts.items()
    }
    for name, own in texts.items() if len(parts) > 1 else ():
        if not views.shared[name][0]:
            others = next(labels for key, labels in texts.items() if key != name)
            raise ValueError(
                f"Part {name!r} shares no row label with the others: it has "
                f"{name_some(list(own[:2]))}, and they have {name_some(list(others[:2]))}. Let the "
                "index of each name the samples in the same way, and transpose a part whose "
                "samples are its columns."
            )
    first, *rest = [order] * (order is not None) + [part.rows for part in parts.values()]
    rows = first.append(rest)
    rows = rows[np.sort(np.unique(as_texts(rows), return_index=True)[1])]
    views.rows = rows[[text in counts for text in as_texts(rows)]]  # The `order` may be stale.
    place_of = {text: place for place, text in enumerate(as_texts(views.rows))}
    return {name: np.array([place_of[text] for text in own]) for name, own in texts.items()}


def _distinct_labels(parts: dict[Hashable, Part]) -> list[str]:
    counts = Counter(label for part in parts.values() for label in part.columns)
    return [
        label if counts[label] == 1 else f"{label} ({name})"
        for name, part in parts.items()
        for label in part.columns
    ]


def _sparse_block(name: Hashable, part: Part, places: Indices, n_rows: int) -> Any:
    values = part.values
    if not sparse.issparse(values):
        if len(others := values.select_dtypes(exclude=["number", "bool"]).columns):
            raise ValueError(
                f"Column {name_some(list(map(str, others)))} of part {name!r} holds no numbers, "
                "but another part is sparse, and so X must be a sparse matrix. Encode it, as "
                "pandas.get_dummies(part, drop_first=True) does."
            )
        values = values.to_numpy(np.float64, na_value=np.nan)
    absent = np.setdiff1d(np.arange(n_rows), places)
    purpose = f"Marking the {len(absent):,} samples that part {name!r} lacks"
    require_memory(48.0 * len(absent) * values.shape[1], purpose, "Keep fewer of its columns.")
    blocks = [values, np.full((len(absent), values.shape[1]), np.nan)]
    stacked = sparse.vstack([sparse.csr_matrix(own, dtype=np.float64) for own in blocks], "csr")
    return stacked[np.argsort(np.append(places, absent))]
