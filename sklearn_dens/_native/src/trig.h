/* Vector trigonometry in any period. Angles are reduced in their own unit, where
 * the remainder is exact, and only then scaled. */
#ifndef SKLEARN_DENS_TRIG_H
#define SKLEARN_DENS_TRIG_H

#include "simd.h"

/* The first `count` values; spare lanes repeat the last of them. */
SIMD vec load_some(const double *source, intptr_t stride, intptr_t count) {
    if (__builtin_expect(count >= LANES, 1))
        return stride == 1 ? load(source) : load_strided(source, stride);
    vec result = {0};
    EACH_LANE result[lane] = source[(lane < count ? lane : count - 1) * stride];
    return result;
}

SIMD void store_some(double *target, intptr_t stride, intptr_t count, vec x) {
    if (__builtin_expect(count < LANES, 0)) {
        EACH_LANE if (lane < count) target[lane * stride] = x[lane];
    } else if (stride == 1) {
        store(target, x);
    } else {
        EACH_LANE target[lane * stride] = x[lane];
    }
}

static __attribute__((noinline, cold, unused)) vec far_remainder(vec x, double period) {
    EACH_LANE x[lane] = remainder(x[lane], period);
    return x;
}

/* x less a whole number of periods, with no rounding; within 0.501 periods of 0. */
SIMD vec vremainder(vec x, double period, double inverse) {
    vec turns = vround(x * inverse);
#ifdef __FP_FAST_FMA
    if (bits(less(splat(0x1p40), vabs(turns)))) return far_remainder(x, period);
    EACH_LANE x[lane] = __builtin_fma(-turns[lane], period, x[lane]);
    return x;
#else
    if (bits(less(splat(0x1p25), vabs(turns)))) return far_remainder(x, period);
    /* Each half of the period's digits times `turns` fits in a double. */
    vec high = (vec)((raw)splat(period) >> 27 << 27);
    return (x - turns * high) - turns * (period - high);
#endif
}

/* sin(pi t) for |t| <= 1/2, to rounding however small t is. */
SIMD vec vsinpi(vec t) {
    vec z = t * t;
    vec p = z * 7.72574294152346e-07 - 2.190620164787824e-05;
    p = p * z + 0.00046630087411266165;
    p = p * z - 0.007370430719634227;
    p = p * z + 0.08214588659675229;
    p = p * z - 0.599264529320343;
    p = p * z + 2.55016403987734;
    p = p * z - 5.16771278004997;
    return t * (p * z + M_PI);
}

/* The angle of the finite point (x, y) in turns, from -1/2 to 1/2; 0 at the origin. */
SIMD vec vturns(vec y, vec x) {
    vec larger = vmax(vabs(x), vabs(y));
    vec t = vmin(vabs(x), vabs(y)) / where(equal(larger, splat(0)), splat(1), larger);
    /* Past tan(pi / 8), measure from the diagonal. */
    mask steep = less(splat(M_SQRT2 - 1), t);
    t = where(steep, (t - 1.0) / (t + 1.0), t);
    vec z = t * t;
    vec p = z * -0.0030520963781140546 + 0.006243912343434863;
    p = p * z - 0.008093744636385762;
    p = p * z + 0.009323533568408843;
    p = p * z - 0.010606899401433589;
    p = p * z + 0.012242489779883597;
    p = p * z - 0.014468624007851604;
    p = p * z + 0.017683882413208576;
    p = p * z - 0.0227364204400318;
    p = p * z + 0.03183098861837194;
    p = p * z - 0.05305164769729844;
    vec turns = t * (p * z + M_1_PI / 2) + where(steep, splat(0.125), splat(0));
    turns = where(less(vabs(x), vabs(y)), 0.25 - turns, turns);
    turns = where(less(x, splat(0)), 0.5 - turns, turns);
    return where(less(y, splat(0)), -turns, turns);
}

#endif
