/* Single-precision vectors, as wide in bytes as those of simd.h. */
#ifndef SKLEARN_DENS_FILTER_H
#define SKLEARN_DENS_FILTER_H

#include "simd.h"

/* Covers underflow, in float32 and in squares taken before they are scaled. */
#define FLOOR 1e-20

typedef float fvec __attribute__((vector_size(8 * LANES), aligned(4))) MAY_ALIAS;

SIMD fvec fsplat(float x) { return x - (fvec){0}; }
SIMD fvec fload(const float *source) { return *(const fvec *)source; }
SIMD void fstore(float *target, fvec x) { *(fvec *)target = x; }
SIMD mask fless(fvec a, fvec b) { return (mask)(a < b); }

SIMD fvec fleast(fvec a, fvec b) {
#if defined(__AVX512F__) && LANES == 8
    return _mm512_min_ps(a, b);
#elif defined(__AVX2__) && LANES == 4
    return _mm256_min_ps(a, b);
#elif defined(__SSE2__) && LANES == 2
    return _mm_min_ps(a, b);
#else
    return (fvec)where(fless(a, b), (vec)a, (vec)b);
#endif
}

/* Bit i of the result is lane i of a mask from `fless`. */
SIMD unsigned fbits(mask condition) {
#if defined(__AVX2__) && LANES == 4
    return _mm256_movemask_ps((__m256)condition);
#elif defined(__SSE2__) && LANES == 2
    return _mm_movemask_ps((__m128)condition);
#else
    typedef int32_t halves __attribute__((vector_size(8 * LANES)));
    unsigned result = 0;
    for (int lane = 0; lane < 2 * LANES; lane++)
        result |= ((halves)condition)[lane] & (1u << lane);
    return result;
#endif
}

#endif
