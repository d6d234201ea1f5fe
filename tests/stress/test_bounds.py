"""Kernels check no bounds. These runs die if one reads or writes a byte outside its arrays."""

import os

import pytest

from tests.commands import run_python
from tests.models.contract import for_each_model

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="needs mprotect")]


@for_each_model
def test_odd_sizes_and_forged_state_keep_a_model_inside_its_arrays(name):
    run_python("-m", "tests.stress.guarded_model", name)


def test_odd_sizes_and_crowds_keep_the_jobs_inside_their_arrays():
    run_python("-m", "tests.stress.guarded_jobs")
