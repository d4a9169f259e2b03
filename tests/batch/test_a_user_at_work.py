"""`python -m benchmarks.robustness.user_at_work` runs the same machine for much longer."""

import os

import pytest
from hypothesis import seed
from hypothesis.stateful import run_state_machine_as_test
from user_machine import User, machine_settings


@pytest.mark.skipif(not hasattr(os, "fork"), reason="runs are killed in a forked process")
def test_no_work_is_lost_and_all_exports_agree():
    run_state_machine_as_test(seed(1)(User), settings=machine_settings(examples=4, steps=40))
