import platform

import numpy as np
import pytest

from unstill.kernels.jit import kernel
from unstill.kernels.stack import allocate_stack_array
from unstill.kernels.subnormals import flush_subnormals, restore_subnormals


@kernel
def reverse_and_double(values):
    backward, doubled = allocate_stack_array(40, np.int16), allocate_stack_array(40, np.int16)
    for n in range(backward.size):
        backward[n], doubled[n] = values[-1 - n], 2 * values[-1 - n]
    for n in range(backward.size):
        values[n] = doubled[n] + backward[n]


def test_stack_arrays_are_separate_and_of_their_size():
    values = np.arange(40)
    reverse_and_double(values)
    assert values.tolist() == list(range(117, -1, -3))


@kernel
def square_all(values):
    control = flush_subnormals()
    for n in range(values.size):
        values[n] *= values[n]
    restore_subnormals(control)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="only x86 is told to flush")
def test_subnormals_are_flushed_inside_the_kernel_alone():
    values = np.float32([1e-20, 3])
    square_all(values)
    assert values.tolist() == [0, 9]
    assert np.float32(1e-20) ** 2 > 0
