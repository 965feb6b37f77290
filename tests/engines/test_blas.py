from threadpoolctl import threadpool_info, threadpool_limits

import propto as pp
from propto.parallel import each_block


def threads(_=None):
    return {
        each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas" and "numpy" in each["filepath"]
    }


def test_blas_has_one_thread_during_block_work_and_its_own_count_afterwards():
    with threadpool_limits(2, user_api="blas"):
        before = threads()
        assert each_block(threads, [0]) == [{1} if before else set()]
        pp.fit("t ~ Normal(0, 1); x ~ Cauchy(t, 1)", x=[0.3, 2])["t"].mean()
        assert threads() == before
