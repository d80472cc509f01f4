"""NVRTC compiles the kernels as CuPy would, which needs no driver."""

import re
from importlib.util import find_spec

import numpy as np
import pytest

from codas_gpu.backends.cuda import source
from tests.emulator import require


@pytest.fixture(scope="module")
def nvrtc():
    require(find_spec("cupy"), "NVRTC is called through CuPy, which is not installed")
    from cupy.cuda import nvrtc

    try:
        nvrtc.getVersion()
    except (ImportError, RuntimeError) as error:
        require(False, f"NVRTC does not load: {error}")
    return nvrtc


def compiled(nvrtc, code, architecture):
    """The compiler's log, and the PTX."""
    program = nvrtc.createProgram(code, "kernels.cu", (), ())
    options = [*source.OPTIONS, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v"]
    try:
        nvrtc.compileProgram(program, options)
        return nvrtc.getProgramLog(program), nvrtc.getPTX(program).decode()
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    finally:
        nvrtc.destroyProgram(program)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90"])
def test_the_kernels_compile_without_spills_or_fused_arithmetic(nvrtc, architecture):
    log, ptx = compiled(nvrtc, source.program(), architecture)
    assert "warning" not in log
    local = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill", log)
    assert local == [("0", "0", "0")] * len(re.findall("^KERNEL", source.program(), re.MULTILINE))
    # With a rounding mode, as in add.rn.f64, the assembler may not fuse them either.
    arithmetic = set(re.findall(r"\b(?:add|sub|mul|div|sqrt|fma|mad|rcp)[\w.]*\.f64", ptx))
    arithmetic.discard("rcp.rn.f64")  # 1/N for a sample of weight 1, rounded as a division is
    assert arithmetic == {f"{name}.rn.f64" for name in ("add", "sub", "mul", "div", "sqrt")}


def test_the_host_lays_out_the_structs_as_the_compiler_does(nvrtc):
    from codas_gpu.backends.cuda.commit import Status

    code = source.read("layout.cu")
    checks = []
    for struct in re.findall(r"^struct (\w+)", code, re.MULTILINE):
        layout, targets = source.layout(struct)
        checks.append(f"sizeof({struct}) == {layout.itemsize}")
        for name, (dtype, offset) in layout.fields.items():
            member = f"(({struct}*)0)->{name}"
            checks += [
                f"__INTADDR__(&{member}) == {offset}",
                f"sizeof({member}) == {dtype.itemsize}",
            ]
            if name in targets and name != "status":
                checks.append(f"sizeof(*{member}) == {targets[name].itemsize}")
    compiled(nvrtc, code + "".join(f"static_assert({check});\n" for check in checks), "sm_90")
    assert source.layout("Status")[0] == np.dtype([(name, np.int32) for name in Status._fields])


def test_the_source_can_be_written_in_any_encoding():
    assert source.program().isascii()
