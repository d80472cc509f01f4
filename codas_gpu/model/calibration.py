"""`calibrate`: the values that tuning would choose, without a model."""

from datetime import timedelta
from typing import Any

from codas_gpu.core.parameters import Parameters, Rules
from codas_gpu.model.frames import features_of, refuse_ids_and_times
from codas_gpu.model.input import checked
from codas_gpu.model.model import Model


def calibrate(
    X: Any,
    radius: float | None = None,
    min_samples: int | None = None,
    link: float | None = None,
    *,
    alpha: float = 1.0,
    half_life: int | None = None,
    scale: str | None = None,
) -> Rules:
    """The radius, count and link that `CODAS().fit(X)` would choose.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
    radius, min_samples, link : optional
        Those that are given are held fixed, and the others are chosen to suit them.
    alpha, half_life, scale
        As for `CODAS`, but columns are never standardised unasked: the values must suit a model
        that is given them.

    Returns
    -------
    Rules
        A named tuple of `radius`, `min_samples`, `link`, `alpha` and `half_life`.

    Examples
    --------
    >>> from codas_gpu import CODAS, calibrate, datasets
    >>> X, _ = datasets.blobs(1000, n_features=32, n_blobs=10)
    >>> values = calibrate(X, min_samples=5)
    >>> CODAS(values.radius, values.min_samples, values.link).fit(X).n_clusters_
    10
    """
    parameters = Parameters(radius, min_samples, link, alpha, half_life, scale or "none")
    if isinstance(parameters.half_life, timedelta):
        raise ValueError("half_life must be a number of samples here, as there are no timestamps")
    batch = checked(X := features_of(X))
    refuse_ids_and_times(X, batch.rows)
    model = Model.start(parameters, batch, "cpu", whole=True)
    model.learn(batch)
    model.finish(diagnose=False)
    return model.rules
