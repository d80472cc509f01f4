"""What the paper's author's own program returned on six sets."""

import numpy as np
import pytest

from codas_gpu import CODAS
from tests.shared_data import PAPER_SETS, data_file


def stay_together(finer, coarser):
    return len(set(zip(finer, coarser, strict=True))) == len(set(finer))


@pytest.mark.parametrize("name", PAPER_SETS)
def test_the_authors_results_are_reproduced(name):
    author = np.load(data_file(f"paper/{name}.npz"))
    at, above = (
        CODAS(float(author["radius"]), int(author["min_samples"]) + more).fit(author["X"])
        for more in (0, 1)
    )
    np.testing.assert_array_equal(at.micro_counts_, author["counts"])
    # The author's program does the same arithmetic in another order.
    np.testing.assert_allclose(at.micro_centers_, author["centres"], rtol=0, atol=1e-9)

    # It starts a join only above the threshold, where the paper says at it.
    core = at.micro_labels_ >= 0
    assert stay_together(author["clusters"][core], at.micro_labels_[core])
    core = above.micro_labels_ >= 0
    assert stay_together(above.micro_labels_[core], author["clusters"][core])
