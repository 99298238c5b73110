"""A model's outputs on a Dask collection, as a Dask array.

If the local experts are on a cluster, no task has them all. So each partition is evaluated twice:
once to note what it asks of which shard, and again, after two shuffles, with the answers.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from mklearn.batches.dask_rows import lengths_of, partitions_of
from mklearn.batches.on_cluster import OnCluster, each, shuffled
from mklearn.common.arrays import Floats

Evaluate = Callable[[Any, Any], Floats]  # from a fitted model and X


def evaluate_lazily(evaluate: Evaluate, model: Any, X: Any, shape: tuple[int, ...]) -> Any:
    """Return what `evaluate` gives, which for each row is an array of this shape."""
    import dask.array as da

    parts, evaluate = partitions_of(X), partial(_unless_empty, evaluate, shape)
    model = replace(model, details=replace(model.details, left_out=None, relevances=None))
    model = replace(model, posterior=model.posterior and replace(model.posterior))  # no factors
    if isinstance(shards := model.shards, OnCluster):
        model = model.with_shards(None)
        questions = each(partial(_note_questions, evaluate, model), parts, range(len(parts)))
        answers = each(_answer, shards.items, shuffled(questions, _by_key, len(shards)))
        received = shuffled(answers, _by_key, len(parts))
        # Started here, since Dask's optimiser of arrays can break a shuffle's tasks.
        tasks = shards.start(each(partial(_with_answers, evaluate, model), parts, received))
    else:
        tasks = each(partial(evaluate, model), parts)
    pairs = zip(tasks, lengths_of(X, len(tasks)), strict=True)
    blocks = [da.from_delayed(task, (length, *shape), np.float64) for task, length in pairs]
    return da.concatenate(blocks, allow_unknown_chunksizes=True)


@dataclass
class QuestionRecorder:
    """Replaces the shards in the first pass. It records each question, and answers 0."""

    part: int
    by_shard: dict[int, list[Any]] = field(default_factory=lambda: defaultdict(list))
    n_asked: int = 0

    def ask(self, function: Any, questions: Mapping[int, Any]) -> list[float]:
        for shard, question in questions.items():
            self.by_shard[shard].append((self.part, self.n_asked, function, question))
            self.n_asked += 1
        return [0.0] * len(questions)


@dataclass
class AnswerReplayer:
    """Replaces the shards in the second pass. It returns their answers in the order asked."""

    answers: Iterator[Any]

    def ask(self, function: Any, questions: Mapping[int, Any]) -> list[Any]:
        return [next(self.answers) for _ in questions]


def _unless_empty(evaluate: Evaluate, shape: tuple[int, ...], model: Any, X: Any) -> Floats:
    return evaluate(model, X) if X.shape[0] else np.zeros((0, *shape))


def _note_questions(evaluate: Evaluate, model: Any, X: Any, part: int) -> dict[int, list[Any]]:
    evaluate(model.with_shards(recorder := QuestionRecorder(part)), X)
    return recorder.by_shard


def _by_key(items: Mapping[int, Any]) -> dict[int, int]:
    return {key: key for key in items}


def _answer(shard: Any, pieces: list[list[Any]]) -> dict[int, list[Any]]:
    by_part: dict[int, list[Any]] = {}
    for piece in pieces:
        for part, number, function, question in piece:
            by_part.setdefault(part, []).append((number, function(shard, question)))
    return by_part


def _with_answers(evaluate: Evaluate, model: Any, X: Any, pieces: list[list[Any]]) -> Floats:
    by_number = dict(pair for piece in pieces for pair in piece)
    return evaluate(model.with_shards(AnswerReplayer(map(by_number.get, sorted(by_number)))), X)
