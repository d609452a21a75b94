import random

import pytest

from mpitrace.text.names import short_name, short_names

QUDA = "std::enable_if<device::use_kernel_arg<quda::rngArg>(), void>::type "
QUDA += "quda::Kernel2D<quda::init_random, quda::rngArg, false>(quda::rngArg)"
CUTLASS = "cutlass_80_tensorop_s1688gemm_128x128_32x3_nn_align4"


@pytest.mark.parametrize(
    ("name", "short"),
    [
        (QUDA, "Kernel2D<init_random>"),
        ("std::enable_if<!(N > 2), void>::type ns::run<float>(int)", "run<float>"),
        (f"void cutlass::Kernel2<{CUTLASS}>({CUTLASS}::Params)", f"Kernel2<{CUTLASS}>"),
        (
            "void cutlass::device_kernel<flash::enable_sm90<flash::FlashAttnFwd<a::B<2> > > >(P)",
            "device_kernel<FlashAttnFwd>",
        ),
        (
            "void Kokkos::Impl::cuda_parallel_launch_local_memory<"
            "Kokkos::Impl::ParallelFor<LAMMPS_NS::PairLJ<Kokkos::Cuda>, Policy> >(T1)",
            "cuda_parallel_launch_local_memory<PairLJ>",
        ),
        ("void at::native::<unnamed>::fill<float, (int)4>(int, float *)", "fill<float, 4>"),
        ("<unnamed>::scale(float *)", "scale"),
        ("void Solver<double>::relax(double*) [clone .kd]", "relax"),
        ("void ns::gemm<ns::Tile<64, 64>, ns::Cut", "gemm<…>"),
    ],
)
def test_short_name_is_the_kernels_own(name, short):
    assert short_name(name) == short


@pytest.mark.parametrize(
    "name",
    ["Memcpy HtoD (Pinned -> Device)", "train.py(12): <module>", "<built-in len>", "load data(x)"],
)
def test_other_names_stay_whole(name):
    assert short_name(name) == name


def test_names_that_would_be_alike_get_the_words_in_which_they_differ():
    tiles = [f"void gemm<Tile<{m}, {n}>, half>(P)" for m, n in ((64, 64), (64, 128), (256, 64))]
    assert short_names([*tiles, "a::f(int)", "b::f(int)", "g(int)"]) == {
        tiles[0]: "gemm<…> [64, 64]",
        tiles[1]: "gemm<…> [64, 128]",
        tiles[2]: "gemm<…> [256]",
        "a::f(int)": "f [a]",
        "b::f(int)": "f [b]",
        "g(int)": "g",
    }


def test_different_names_never_share_a_short_name():
    chance = random.Random(1)
    pieces = ["f", "void ", "a::", "<", ">", "(", ")", "int", "*", ", ", " [a]", "Kernel", "1"]
    names = {"".join(chance.choices(pieces, k=chance.randint(1, 9))) for _ in range(20_000)}
    names |= {f"f({name})" for name in names}
    assert len(set(short_names(names).values())) == len(names)
