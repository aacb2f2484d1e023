"""Prints the PTX of a Triton kernel that takes tensor descriptors, after a comment with what its launch needs."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

ROWS, COLUMNS = 8, 32


@triton.jit
def twice(source: tl.tensor_descriptor, target: tl.tensor_descriptor) -> None:
    at = [tl.program_id(1) * source.block_shape[0], tl.program_id(0) * source.block_shape[1]]
    target.store(at, source.load(at) * 2)


def main() -> None:
    descriptor = f"tensordesc<fp32[{ROWS},{COLUMNS}]>"
    source = ASTSource(twice, {"source": descriptor, "target": descriptor})
    kernel = triton.compile(source, target=GPUTarget("cuda", 90, 32))
    swizzles = [meta["swizzle"] for meta in kernel.metadata.tensordesc_meta]
    print("//", kernel.metadata.shared, *swizzles)
    print(kernel.asm["ptx"])


if __name__ == "__main__":
    main()
