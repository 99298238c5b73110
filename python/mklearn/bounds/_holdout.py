"""The entry for rows that the model has never seen."""

from mklearn.bounds._bound import Bound
from mklearn.bounds._tails import holdout

NO_HOLDOUT = (
    "No hold-out rows were given. Pass X_holdout and y_holdout, from rows that played no part in "
    "fitting, tuning or preprocessing; or fit the model by mklearn.bounds.certify."
)


def holdout_entry(errors: int, n_rows: int, leaked: int, delta: float, mistake: str) -> Bound:
    reason = (
        f"The model {mistake} {errors} of {n_rows} hold-out rows. This assumes that they are "
        "independent draws, and played no part in fitting, tuning or preprocessing."
    )
    if leaked:
        reason = (
            f"{leaked} of the {n_rows} hold-out rows are copies of training rows, in all that the "
            "model reads: too many for chance. Use rows that played no part in fitting, tuning or "
            "preprocessing."
        )
    terms = {"k": errors, "n": n_rows, "delta": delta}
    value = holdout(errors, n_rows, delta)
    return Bound("holdout", value, not leaked, reason, delta, None, terms, mistake)
