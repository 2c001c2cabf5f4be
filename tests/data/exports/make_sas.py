"""Write stages.sas7bdat and its catalog of value labels. Only ReadStat's C library (Debian's libreadstat1) can."""

import ctypes
from ctypes import c_double, c_long, c_size_t, c_ssize_t, c_void_p
from pathlib import Path

DOUBLE = 5  # READSTAT_TYPE_DOUBLE
library = ctypes.CDLL("libreadstat.so.1")


def call(name, *arguments):
    function = getattr(library, f"readstat_{name}")
    function.restype = c_void_p
    return c_void_p(function(*arguments))


def write(suffix, fill):
    pieces = []

    @ctypes.CFUNCTYPE(c_ssize_t, c_void_p, c_size_t, c_void_p)
    def keep(data, size, _):
        pieces.append(ctypes.string_at(data, size))
        return size

    writer = call("writer_init")
    call("set_data_writer", writer, keep)
    fill(writer)
    call("end_writing", writer)
    Path(__file__).with_name(f"stages.{suffix}").write_bytes(b"".join(pieces))


def rows(writer):
    ill, stage = (call("add_variable", writer, name, DOUBLE, c_size_t(8)) for name in (b"ill", b"stage"))
    call("variable_set_label", stage, b"Tumour stage")
    call("variable_set_format", stage, b"STAGE")
    call("begin_writing_sas7bdat", writer, None, c_long(60))
    for row in range(60):
        call("begin_row", writer)
        call("insert_double_value", writer, ill, c_double(row // 3 < 5 * (row % 3 + 1)))  # 5, 10 and 15 of 20
        call("insert_double_value", writer, stage, c_double(row % 3 + 1))
        call("end_row", writer)


def catalog(writer):
    labels = call("add_label_set", writer, DOUBLE, b"STAGE")
    for code, label in enumerate([b"Local", b"Regional", b"Distant"], 1):
        call("label_double_value", labels, c_double(code), label)
    call("begin_writing_sas7bcat", writer, None)


if __name__ == "__main__":
    write("sas7bdat", rows)
    write("sas7bcat", catalog)
