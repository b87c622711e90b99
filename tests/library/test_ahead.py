from concurrent.futures import Future
from threading import Timer

import pytest

from greywatch.ahead import Ahead


def test_results_keep_their_order_and_only_a_full_queue_waits():
    ahead, jobs = Ahead(2), [Future() for _ in range(4)]
    jobs[1].set_result("second")
    assert ahead.add(jobs[0]) == ahead.add(jobs[1]) == []
    Timer(0.01, jobs[0].set_result, ["first"]).start()
    assert ahead.add(jobs[2]) == ["first", "second"]
    assert ahead.add(jobs[3]) == []
    jobs[2].set_exception(OSError("third"))
    with pytest.raises(OSError, match="third"):
        ahead.finish()
