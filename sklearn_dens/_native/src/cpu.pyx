"""The CPU probe. It is compiled for the baseline, so it runs anywhere."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) (__builtin_cpu_supports(feature) != 0)
    #else
    #define HAS(feature) 0
    #endif
    #define RUNS_AVX2 (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))
    #define RUNS_AVX512 (RUNS_AVX2 && HAS("avx512f") && HAS("avx512bw") \
        && HAS("avx512cd") && HAS("avx512dq") && HAS("avx512vl"))
    """
    const char* BUILT_TARGETS
    bint RUNS_AVX2
    bint RUNS_AVX512


def usable_targets():
    """Return the targets that were built and that this CPU runs, best first."""
    runs = {
        "avx512": RUNS_AVX512, "avx2": RUNS_AVX2, "wide": RUNS_AVX2, "baseline": True
    }
    built = BUILT_TARGETS.decode().split()
    return tuple([name for name in runs if runs[name] and name in built])
