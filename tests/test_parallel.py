"""Blocks of work that threads share."""

import threading

import pytest

from propto.parallel import each_block


def test_the_earliest_blocks_failure_is_raised_though_a_later_one_comes_first():
    later_failed = threading.Event()

    def work(block):
        if block == 0:
            later_failed.wait(1)
            threading.Event().wait(0.05)
        later_failed.set()
        raise ValueError(f"block {block}")

    with pytest.raises(ValueError, match="block 0"):
        each_block(work, range(20))
