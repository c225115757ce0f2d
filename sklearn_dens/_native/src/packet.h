/* Comparisons that end in a word of bits, and numbers that carry a tag. */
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

/* A tag takes the place of a finite number's last bits, which hardly moves it. */
#define LAST_TAG 1023

SIMD vec with_tag(vec x, int64_t tag) { return (vec)(((mask)x & ~LAST_TAG) | tag); }
SIMD int64_t tag_of(vec x, int lane) { return ((mask)x)[lane] & LAST_TAG; }

#endif
