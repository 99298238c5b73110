"""Reading gene sets in the GMT format of MSigDB, Enrichr and Reactome."""

import os
import re
from collections.abc import Iterable, Mapping
from itertools import chain, count
from pathlib import Path
from string import digits
from typing import Any

from charset_normalizer import from_bytes

from mklearn.common.messages import check_number, name_some, show_value, warn
from mklearn.views.joining import Views

QUALIFIED = re.compile(r"(.+) \(.+\)")  # as `join_views` names a column that two parts have

WEIGHT = re.compile(r",[-+]?[\d.]+(e[-+]?\d+)?$", re.I)
# Among all encodings, a file that is nearly all ASCII would often be taken for the wrong one.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


class GeneSets(dict[str, list[Any]]):
    """What `read_gmt` returns: a dict from each set's name to its genes.

    Attributes
    ----------
    coverage : dict
        For every set of the file, dropped ones too, the share of its genes that are present.
    dropped : list of str
        The sets that had too few.
    """

    coverage: dict[str, float]
    dropped: list[str]


def read_gmt(
    path: str | os.PathLike[str],
    columns: Any = None,
    min_size: int = 1,
    *,
    descriptions: bool | None = None,
) -> GeneSets:
    """Read a file of gene sets, such as pathways, as views for `per_view`.

    Each line is a set's name, a description and its genes, with tabs between. Sets and genes keep
    their order, and a gene counts once in a set. A weight after a gene, as in "TP53,1.0", is
    dropped. A name that comes again with other genes gets a number, as in "Apoptosis (2)".

    Parameters
    ----------
    path : str or path
        The GMT file: plain text, and not compressed.
    columns : labels, dataframe, dict or None, default=None
        Keep only the genes among these, such as `X.columns`. A label such as "TP53 (rna)" counts
        as TP53, and a gene that names two columns is an error. A dict from genes to columns, such
        as `Views.columns["rna"]`, puts the columns in the genes' place. Case is ignored if
        a quarter more genes are then found, as mouse symbols are in sets of capitals.
    min_size : int, default=1
        Drop the sets that are left with fewer genes. A warning names those that have none.
    descriptions : bool or None, default=None
        Whether the second field of each line is a description. None takes it for one, but refuses
        a file in which it looks like a gene.

    Returns
    -------
    GeneSets
        A dict from each set's name to its genes, or to their columns.
    """
    check_number("min_size", min_size, 1, closed="left", integer=True)
    found, sets = None if columns is None else _columns_by_gene(columns), GeneSets()
    listed = _as_sets(_parse(Path(path)), descriptions, found or {})
    if found:
        found = _in_case_of({gene for own in listed.values() for gene in own}, found)
    present = {name: _present(genes, found) for name, genes in listed.items()}
    sets.update((name, own) for name, own in present.items() if len(own) >= min_size)
    sets.coverage = {name: len(own) / max(len(listed[name]), 1) for name, own in present.items()}
    sets.dropped = [name for name in listed if name not in sets]
    if found is not None and not any(present.values()):
        genes = [gene for own in listed.values() for gene in own]
        raise ValueError(
            f"No gene of any set, such as {name_some(list(listed))}, is present: the file has "
            f"{name_some(genes[:3])}, and the columns are {name_some(list(found))}. Use the same "
            "kind of identifier, and let the genes be columns, not rows."
        )
    if not sets:
        most = max(map(len, present.values()))
        raise ValueError(f"No set has min_size={min_size} genes. The largest has {most}.")
    if empty := [name for name, own in present.items() if not own]:
        warn(f"Gene set {name_some(empty)} has no gene present, and is dropped. See `dropped`.")
    return sets


def _parse(path: Path) -> list[list[str]]:
    """Return the fields of each line that is not blank."""
    lines = []
    text = str(from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=1).best() or "")
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        name, *rest = (cell.strip().strip('"').strip() for cell in line.split("\t"))
        if name and rest:
            lines.append([name, *(WEIGHT.sub("", cell) for cell in rest)])
        elif name or any(rest):
            raise ValueError(
                f"Line {number} of {path.name} is no gene set: {show_value(line)}. It needs a "
                "name, a description and the genes, with tabs between."
            )
    if not lines:
        raise ValueError(
            f"{path.name} has no gene sets. It must be plain text, and not compressed."
        )
    return lines


def _as_sets(
    lines: list[list[str]], descriptions: bool | None, columns: Iterable[str]
) -> dict[str, list[str]]:
    if descriptions is None:  # Genes of a family, or of a database, differ only in their numbers.
        genes = {*columns, *(gene for line in lines for gene in line[2:] if gene)}
        stems = {gene.upper().rstrip(digits) for gene in genes}
        for name, second, *_ in lines:
            if second not in ("", name) and second.upper().rstrip(digits) in stems:
                raise ValueError(
                    f"The set {name!r} has {second!r} in the place of a description, which looks "
                    "like a gene. Pass descriptions=False if it is one, or else descriptions=True."
                )
    sets: dict[str, list[str]] = {}
    for name, *fields in lines:
        own = list(dict.fromkeys(filter(None, fields if descriptions is False else fields[1:])))
        names = chain([name], (f"{name} ({k})" for k in count(2)))
        sets.setdefault(next(key for key in names if set(sets.get(key, own)) == set(own)), own)
    return sets


def _in_case_of(genes: set[str], found: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Return `found` under the genes' own spellings too, if far more of them are then found."""
    folded: dict[str, list[Any]] = {}
    for label, own in found.items():
        folded.setdefault(label.casefold(), []).extend(own)
    matches = {gene: folded[gene.casefold()] for gene in genes if gene.casefold() in folded}
    return matches | found if len(matches) > 1.25 * len(genes & found.keys()) else found


def _columns_by_gene(columns: Any) -> dict[str, list[Any]]:
    labels = getattr(columns, "column_names", getattr(columns, "columns", columns))
    if isinstance(columns, Views) or isinstance(labels, str) or not isinstance(labels, Iterable):
        raise ValueError(
            'columns must be the labels of X, or those of one part, as in views.columns["rna"]; '
            f"got {type(columns).__name__}."
        )
    found: dict[str, list[Any]] = {}
    for label in labels:
        if not isinstance(label, str):
            raise ValueError(
                f"columns must be strings, since a number would be taken for a position; got "
                f"{show_value(label)}. Rename them, as X.rename(columns=str) does."
            )
        column = labels[label] if isinstance(labels, Mapping) else str(label)
        qualified = QUALIFIED.fullmatch(label)
        for gene in (label.strip(), *(qualified.groups() if qualified else ())):
            found.setdefault(gene, []).append(column)
    return found


def _present(genes: list[str], found: dict[str, list[Any]] | None) -> list[Any]:
    if found is None:
        return genes
    for gene in genes:
        if len(own := found.get(gene, [])) > 1:
            raise ValueError(
                f"Gene {gene!r} names {len(own)} columns, {name_some(list(map(str, own)))}. Merge "
                'or drop the repeats, or give the columns of one part, as in views["rna"].'
            )
    return [found[gene][0] for gene in genes if gene in found]
