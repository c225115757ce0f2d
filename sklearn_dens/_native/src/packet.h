/* Comparisons that end in a word of bits. */
#ifndef SKLEARN_DENS_PACKET_H
#define SKLEARN_DENS_PACKET_H

#include "simd.h"

/* bits(less_equal(a, b)), which GCC would take through a vector on AVX-512. */
SIMD unsigned lanes_within(vec a, vec b) {
#if defined(__AVX512F__) && LANES == 8
    return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ);
#else
    return bits(less_equal(a, b));
#endif
}

#endif
