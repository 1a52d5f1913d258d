import threading

import pytest

from histoflow.runtime.parallel import cores, run_tasks


@pytest.mark.parametrize(("most_threads", "together", "share"), [(None, 8, 1), (2, 2, 4)])
def test_tasks_that_run_together_share_the_cores(monkeypatch, most_threads, together, share):
    monkeypatch.setattr("histoflow.runtime.parallel.all_cores", lambda: 8)
    all_started = threading.Barrier(together, timeout=20)

    def task(_):
        all_started.wait()
        return threading.get_ident(), cores()

    threads, shares = zip(*run_tasks(task, range(8), most_threads=most_threads), strict=True)
    assert (len(set(threads)), set(shares)) == (together, {share})
