"""Exact dot products of bytes, with the best instruction that the processor has.

`add_products(sums, biased, signed)` takes three int32 vectors. Each lane of the last two holds four
bytes, and their four products are added to that lane of `sums`. A `signed` byte lies within ±127.
A `biased` byte is BIAS plus a number within ±BIASED_RANGE, since x86 wants one side unsigned.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from codas_gpu.runtime.simd import Lowering, call, pick


def _recast(builder: Any, vector: Any, bits: int) -> Any:
    """The same bytes, as lanes of `bits` bits."""
    count = vector.type.count * vector.type.element.width // bits
    return builder.bitcast(vector, ir.VectorType(ir.IntType(bits), count))


def _vnni(builder: Any, sums: Any, biased: Any, signed: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}"
    return call(builder, name, sums.type, sums, biased, signed)


def _sdot(builder: Any, sums: Any, biased: Any, signed: Any) -> Any:
    operands = _recast(builder, biased, 8), _recast(builder, signed, 8)
    return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, *operands)


def _avx2(builder: Any, sums: Any, biased: Any, signed: Any) -> Any:
    """`vpmaddubsw` saturates at 32,767, which two products of a 7-bit `biased` cannot reach."""
    shorts = ir.VectorType(ir.IntType(16), 16)
    operands = _recast(builder, biased, 8), _recast(builder, signed, 8)
    pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", shorts, *operands)
    fours = call(builder, "llvm.x86.avx2.pmadd.wd", sums.type, pairs, shorts([1] * 16))
    return builder.add(sums, fours)


def _portable(builder: Any, sums: Any, biased: Any, signed: Any) -> Any:
    """Two products of signed bytes within ±127 fit in 16 bits."""

    def halves(vector: Any) -> tuple[Any, Any]:
        shift = vector.type([vector.type.element.width // 2] * vector.type.count)
        return builder.ashr(builder.shl(vector, shift), shift), builder.ashr(vector, shift)

    operands = halves(_recast(builder, biased, 16)), halves(_recast(builder, signed, 16))
    pairs = builder.add(*map(builder.mul, *operands))
    return builder.add(sums, builder.add(*halves(_recast(builder, pairs, 32))))


class _Path(NamedTuple):
    name: str
    needs: set[str]  # features of the processor, as LLVM names them
    emit: Callable[..., Any]
    register_lanes: int
    panel_lanes: int  # as many as let six vectors of sums stay in registers
    bias: int
    biased_range: int


_PATHS = (
    _Path("AVX-512 VNNI", {"+avx512vnni"}, _vnni, 16, 64, 128, 127),
    _Path("AVX-VNNI", {"+avxvnni"}, _vnni, 8, 16, 128, 127),
    _Path("AVX2", {"+avx2"}, _avx2, 8, 16, 64, 63),
    _Path("ARM sdot", {"+dotprod"}, _sdot, 4, 16, 0, 127),
    _Path("portable", set(), _portable, 4, 16, 0, 127),
)
_DOT_PRODUCT = """
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
define i32 @product(<16 x i8> %a, <16 x i8> %b) {
  %wide_a = sext <16 x i8> %a to <16 x i32>
  %wide_b = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %wide_a, %wide_b
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
"""


def _features() -> set[str]:
    """Those that Numba compiles for, which NUMBA_CPU_NAME and NUMBA_CPU_FEATURES can restrict."""
    triple, name, features = cpu_target.target_context.codegen().magic_tuple()
    if not triple.startswith(("aarch64", "arm64")):
        return set(features.split(","))
    # On ARM the list is incomplete, and the processor's name implies the rest. So ask LLVM.
    machine = binding.Target.from_triple(triple).create_target_machine(name, features)
    code = machine.emit_assembly(binding.parse_assembly(_DOT_PRODUCT))
    return {"+dotprod"} if "sdot" in code else set()


_FEATURES = _features()
_PATH = next(path for path in _PATHS if path.needs <= _FEATURES)

INSTRUCTIONS = _PATH.name
PANEL_LANES, BIAS, BIASED_RANGE = _PATH.panel_lanes, _PATH.bias, _PATH.biased_range
SIGNED_RANGE = 127


@intrinsic
def add_products(_: Any, sums: Any, biased: Any, signed: Any) -> Lowering:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        width, parts = _PATH.register_lanes, []
        for start in range(0, sums.count, width):
            lanes = range(start, start + width)
            parts.append(_PATH.emit(builder, *(pick(builder, vector, lanes) for vector in args)))
        while len(parts) > 1:
            width *= 2
            both = ir.VectorType(ir.IntType(32), width)(list(range(width)))
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [builder.shuffle_vector(low, high, both) for low, high in pairs]
        return parts[0]

    return sums(sums, sums, sums), generate
