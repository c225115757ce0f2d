/* Vector primitives on GCC/Clang vector types. The loops that use them are in
 * Cython; the compiler's target flags set the width. */
#ifndef SKLEARN_DENS_SIMD_H
#define SKLEARN_DENS_SIMD_H

#include <math.h>
#include <stdint.h>
#if defined(__SSE2__)
#include <immintrin.h>
#endif

#ifndef LANES
#if defined(__AVX512F__)
#define LANES 8
#elif defined(__AVX2__)
#define LANES 4
#else
#define LANES 2
#endif
#endif

#if defined(__AVX512F__) && LANES == 8
#define NATIVE(operation) _mm512_##operation##_pd
#elif defined(__AVX2__) && LANES == 4
#define NATIVE(operation) _mm256_##operation##_pd
#elif defined(__SSE2__) && LANES == 2
#define NATIVE(operation) _mm_##operation##_pd
#endif

#define SIMD static inline __attribute__((always_inline))
#define EACH_LANE for (int lane = 0; lane < LANES; lane++)

/* Cython's "inline" is only a hint, and a call would spill every vector. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))

/* GCC 14 and 15 for Arm crash on an argument that has both may_alias and a lowered
 * alignment. Without may_alias a vector still aliases its own element type, so load
 * and store it only through pointers to that type. */
#ifdef __aarch64__
#define MAY_ALIAS
#else
#define MAY_ALIAS __attribute__((may_alias))
#endif

/* Aligned as a double, so that a vector can start at any array element. */
#define VECTOR __attribute__((vector_size(8 * LANES), aligned(8))) MAY_ALIAS
typedef double vec VECTOR;
typedef int64_t mask VECTOR; /* each lane all ones or all zeros */
typedef uint64_t raw VECTOR;

SIMD vec splat(double x) { return x - (vec){0}; }
SIMD vec load(const double *source) { return *(const vec *)source; }
SIMD void store(double *target, vec x) { *(vec *)target = x; }
SIMD double lane_of(vec x, int lane) { return x[lane]; }

SIMD vec lane_indices(void) {
    vec result = {0};
    EACH_LANE result[lane] = lane;
    return result;
}

SIMD vec load_strided(const double *source, intptr_t stride) {
    vec result = {0};
    EACH_LANE result[lane] = source[lane * stride];
    return result;
}

SIMD mask less(vec a, vec b) { return (mask)(a < b); }
SIMD mask less_equal(vec a, vec b) { return (mask)(a <= b); }
SIMD mask equal(vec a, vec b) { return (mask)(a == b); }

SIMD vec where(mask condition, vec yes, vec no) {
    return (vec)((condition & (mask)yes) | (~condition & (mask)no));
}

/* Bit i of the result is lane i of the mask. */
SIMD unsigned bits(mask condition) {
#if defined(__AVX512DQ__) && LANES == 8
    return _mm512_movepi64_mask((__m512i)condition);
#elif defined(NATIVE)
    return NATIVE(movemask)((vec)condition);
#else
    unsigned result = 0;
    EACH_LANE result |= (unsigned)(condition[lane] & 1) << lane;
    return result;
#endif
}

/* vmin and vmax return b if either argument is NaN. */
#ifdef NATIVE
SIMD vec vmin(vec a, vec b) { return NATIVE(min)(a, b); }
SIMD vec vmax(vec a, vec b) { return NATIVE(max)(a, b); }
SIMD vec vsqrt(vec x) { return NATIVE(sqrt)(x); }
#else
SIMD vec vmin(vec a, vec b) { return where(less(a, b), a, b); }
SIMD vec vmax(vec a, vec b) { return where(less(b, a), a, b); }
SIMD vec vsqrt(vec x) {
    EACH_LANE x[lane] = sqrt(x[lane]);
    return x;
}
#endif

SIMD vec vabs(vec x) { return (vec)((mask)x & INT64_MAX); }

SIMD double lane_sum(vec x) {
    for (int half = LANES / 2; half; half /= 2)
        for (int lane = 0; lane < half; lane++) x[lane] += x[lane + half];
    return x[0];
}

SIMD double lane_max(vec x) {
    double result = x[0];
    EACH_LANE result = x[lane] > result ? x[lane] : result;
    return result;
}

SIMD double lane_min(vec x) { return -lane_max(-x); }

/* Adding this rounds |x| < 2^51 to an integer, left in the low bits. */
#define ROUNDER 0x1.8p52

SIMD vec vround(vec x) { return (x + ROUNDER) - ROUNDER; }

/* Fits of 2^f on [-1/2, 1/2], from the constant up: good to rounding, and to 3e-12. */
static const double FINE_EXP2[11] = {
    1.0, 0.6931471805599492, 0.24022650695909104, 0.05550410866448172,
    0.009618129107982924, 0.001333355822581488, 0.00015403529994484325,
    1.5252659420058335e-05, 1.3215653488976055e-06, 1.0208324305561623e-07,
    7.038195989895796e-09};
static const double COARSE_EXP2[9] = {
    1.0, 0.6931471805568324, 0.24022650695888503, 0.055504109063258665,
    0.00961812913523614, 0.0013333478473685416, 0.00015403475186530786,
    1.5303700711365693e-05, 1.325080551750225e-06};

/* Turn up to 8 vectors into 2^x, for x < 1024; exactly 0 for x <= -1023, -inf and
 * NaN. They take each step in turn, which hides the latency of the polynomial. */
SIMD void vexp2_each(vec *x, int count, int coarse) {
    const double *fit = coarse ? COARSE_EXP2 : FINE_EXP2;
    int degree = coarse ? 8 : 10;
    vec whole[8], p[8];
    for (int v = 0; v < count; v++) {
        x[v] = vmax(x[v], splat(-1023.0));
        whole[v] = x[v] + (ROUNDER + 1023.0);
        x[v] -= whole[v] - (ROUNDER + 1023.0);
        p[v] = splat(fit[degree]);
    }
#pragma GCC unroll 10
    for (int k = degree - 1; k >= 0; k--)
        for (int v = 0; v < count; v++) p[v] = p[v] * x[v] + fit[k];
    for (int v = 0; v < count; v++) x[v] = p[v] * (vec)((raw)whole[v] << 52);
}

SIMD vec vexp2_to(vec x, int coarse) {
    vexp2_each(&x, 1, coarse);
    return x;
}

SIMD vec vexp2(vec x) { return vexp2_to(x, 0); }

/* e^x, with a relative error of about (1 + |x|) roundings. */
SIMD vec vexp(vec x) { return vexp2(x * M_LOG2E); }

/* The natural logarithm of a positive, finite, normal number, to rounding. */
SIMD vec vlog(vec x) {
    /* Split x into 2^k m with m in [sqrt(1/2), sqrt(2)). */
    raw biased = ((raw)x + ((raw)splat(1.0) - (raw)splat(M_SQRT1_2))) >> 52;
    vec m = (vec)((raw)x - ((biased - 1023) << 52));
    vec k = (vec)(biased | (raw)splat(0x1p52)) - (0x1p52 + 1023.0);
    /* log m = 2 atanh s. */
    vec s = (m - 1.0) / (m + 1.0);
    vec z = s * s;
    vec p = z * 0.14616449685043406 + 0.15331721600556042;
    p = p * z + 0.18182889125261723;
    p = p * z + 0.2222221113479508;
    p = p * z + 0.28571428625975487;
    p = p * z + 0.39999999999899505;
    p = p * z + 0.666666666666667;
    return k * M_LN2 + s * (p * z + 2.0);
}

#endif
