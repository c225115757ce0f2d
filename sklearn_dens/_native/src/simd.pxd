# Cython takes `vec` for a double and `mask` for an integer, so + - * / and
# & | ~ pass through to C, where they act on every lane. Use `splat` to assign a
# number, the functions below to compare, and `noexcept` on whatever returns one,
# which must not index a memoryview: a failed bounds check would return a plain 0.

cdef extern from "simd.h" nogil:
    enum: LANES
    ctypedef double vec
    ctypedef long long mask

    vec splat(double x)
    vec load(const double* source)
    vec load_strided(const double* source, Py_ssize_t stride)
    void store(double* target, vec x)
    double lane_of(vec x, int lane)
    vec lane_indices()

    mask less(vec a, vec b)
    mask less_equal(vec a, vec b)
    mask equal(vec a, vec b)
    vec where(mask condition, vec yes, vec no)
    unsigned bits(mask condition)
    void prefetch "__builtin_prefetch" (const void* address)
    int lowest_bit "__builtin_ctzll" (unsigned long long word)

    vec vmin(vec a, vec b)
    vec vmax(vec a, vec b)
    vec vabs(vec x)
    vec vround(vec x)
    vec vsqrt(vec x)
    vec vexp2_to(vec x, bint coarse)
    void vexp2_each(vec* x, int count, bint coarse)
    vec vexp2(vec x)
    vec vexp(vec x)
    vec vlog(vec x)

    double lane_sum(vec x)
    double lane_min(vec x)
    double lane_max(vec x)
