"""NumPy arrays to and from RewriteTensors."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from ._errors import Message, UsageError
from ._library import Tensor, view

# NumPy lacks the types from this one on. onnx knows how its arrays hold them, and packs the small.
FIRST_FOREIGN = TensorProto.BFLOAT16


def to_tensor(name: bytes | None, value: ArrayLike) -> tuple[Tensor, NDArray[Any]]:
    """Returns the tensor, and the array that holds its data."""
    array = np.asarray(value, order="C")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    try:
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    except (KeyError, ValueError):
        dtype = TensorProto.UNDEFINED
    if dtype in (TensorProto.UNDEFINED, TensorProto.STRING):
        raise UsageError(Message(f"an input must be an array of numbers, but this "
                                 f"{type(value).__name__} gives one of {array.dtype}"))
    dims = (ctypes.c_int64 * array.ndim)(*array.shape)
    if dtype >= FIRST_FOREIGN:
        array = np.frombuffer(numpy_helper.from_array(array).raw_data, np.uint8)
    return Tensor(name, dtype, len(dims), dims, array.ctypes.data, array.nbytes), array


def to_array(tensor: Tensor) -> NDArray[Any] | None:
    if tensor.rank < 0:
        return None
    data, dims = view(tensor.data, tensor.length), tensor.dims[:tensor.rank]
    if tensor.dtype >= FIRST_FOREIGN:
        proto = TensorProto(data_type=tensor.dtype, dims=dims, raw_data=bytes(data))
        return np.array(numpy_helper.to_array(proto))
    dtype = helper.tensor_dtype_to_np_dtype(tensor.dtype)
    return np.frombuffer(bytearray(data), dtype).reshape(dims)
