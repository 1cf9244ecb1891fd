"""Writes arrays in every form that NumPy has, or checks those that Farside has saved.

Usage: peer.py write|check DIRECTORY
"""

import itertools
import pathlib
import sys

import numpy as np

NUMBERS = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128".split()
FIELDS = [("Alive", "?"), ("Größe", "f8"), ("Position", "f4", (2,)), ("Spin", [("HalfTurns", "i2")])]
TYPES = {name: np.dtype(name) for name in NUMBERS} | {"record": np.dtype(FIELDS), "aligned": np.dtype(FIELDS, align=True)}
SHAPES = [(), (0, 3), (7,), (3, 1, 4, 5)]
LARGE = (1201, 3, 503)  # longer than the buffers of a save and a load, for each of three PEs


def expected(dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    i = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    if dtype.kind == "b":
        return np.asarray(i % 3 == 1)
    if dtype.kind == "c":
        return np.asarray(i - 2j * i).astype(dtype)
    if dtype.names is None:
        return np.asarray(i * 259 - 5).astype(dtype)
    records = np.zeros(shape, dtype)
    records["Alive"], records["Größe"], records["Spin"]["HalfTurns"] = i % 3 == 1, i / 2, -i
    records["Position"][..., 1] = i
    return records


def write(directory: pathlib.Path) -> None:
    for name, dtype in TYPES.items():
        forms = list(itertools.product(SHAPES, "CF", "<>"))
        if name == "int64":
            forms += [(LARGE, "C", "<"), (LARGE, "F", ">")]
        for number, (shape, order, byte_order) in enumerate(forms):
            array = expected(dtype, shape).astype(dtype.newbyteorder(byte_order), order=order)
            with open(directory / f"{name}-{'x'.join(map(str, shape))}-{number}.npy", "wb") as file:
                np.lib.format.write_array(file, array, version=(number % 3 + 1, 0))


def check(directory: pathlib.Path) -> None:
    paths = list(directory.iterdir())
    for path in paths:
        name, lengths, _ = path.name.split("-")
        shape = tuple(int(n) for n in lengths.split("x") if n)
        want = expected(TYPES["aligned" if name == "record" else name], shape)
        got = np.load(path)
        if got.dtype != want.dtype or got.shape != shape or not np.array_equal(got, want):
            sys.exit(f"{path} holds {got!r}, not {want!r}")
    print(len(paths))


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](pathlib.Path(sys.argv[2]))
