"""NumPy arrays to and from RewriteTensors."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import helper

from ._errors import Message, UsageError
from ._library import Tensor, view


def to_tensor(name: bytes | None, value: ArrayLike) -> tuple[Tensor, NDArray[Any]]:
    """Returns the tensor, and the array that holds its data."""
    array = np.asarray(value, order="C")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    try:
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    except (KeyError, ValueError):
        raise UsageError(Message(f"ONNX has no type for an input of {array.dtype}")) from None
    dims = (ctypes.c_int64 * array.ndim)(*array.shape)
    return Tensor(name, dtype, array.ndim, dims, array.ctypes.data, array.nbytes), array


def to_array(tensor: Tensor) -> NDArray[Any] | None:
    if tensor.rank < 0:
        return None
    data = bytearray(view(tensor.data, tensor.length))
    dtype = helper.tensor_dtype_to_np_dtype(tensor.dtype)
    return np.frombuffer(data, dtype).reshape(tensor.dims[:tensor.rank])
