// Vectors, and the few instructions on them that differ between CPUs. The compiler's flags choose one set.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 64")
#define ROLLED _Pragma("GCC unroll 1")

// The multiplier keeps ROWS x VECTORS sums in registers.
#if defined(__AVX512F__)
enum { LANES = 16, ROWS = 6, VECTORS = 4 };
#elif defined(__AVX2__)
enum { LANES = 8, ROWS = 6, VECTORS = 2 };
#elif defined(__ARM_FEATURE_MATMUL_INT8)
enum { LANES = 4, ROWS = 6, VECTORS = 4 };
#elif defined(__ARM_FEATURE_DOTPROD)
enum { LANES = 4, ROWS = 4, VECTORS = 4 };
#else
#error "No kernels for this instruction set"
#endif

// Without VNNI, x86 adds products in 16 bits, so quantise.h must keep their sums small.
#if defined(__x86_64__) && !defined(__AVX512VNNI__) && !defined(__AVXVNNI__)
#define SHORT_SUMS 1
#else
#define SHORT_SUMS 0
#endif

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t words __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#define AT(address) (*(floats *)(address))

INLINE floats all(float x) { return x - (floats){0}; }
INLINE floats as_floats(ints x) { return __builtin_convertvector(x, floats); }

INLINE ints lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return *(const ints *)numbers;
}

// Every set has these:
//   swapped(x, bit)   exchanges each two lanes whose numbers differ in that bit.
//   nearest(x)        rounds to whole numbers.
//   narrowed(four)    makes a byte of each number. Each 16 bytes come from four lanes of each vector in turn.
#if defined(__x86_64__)
#include <immintrin.h>

#include "x86_products.h"

enum { BYTE_SHIFT = 0 };  // What is taken from an activation's byte to store it. Here it is unsigned.

INLINE void relax(void) { _mm_pause(); }

#if defined(__AVX512F__)
INLINE floats larger(floats a, floats b) { return _mm512_max_ps(a, b); }
INLINE floats smaller(floats a, floats b) { return _mm512_min_ps(a, b); }
INLINE floats quotient(floats a, floats b) { return a * (floats)_mm512_rcp14_ps(b); }
INLINE floats square_root(floats x) { return _mm512_sqrt_ps(x); }
INLINE ints nearest(floats x) { return (ints)_mm512_cvtps_epi32(x); }

INLINE floats swapped(floats x, int bit) {
    switch (bit) {
    case 1: return _mm512_shuffle_ps(x, x, 0xb1);
    case 2: return _mm512_shuffle_ps(x, x, 0x4e);
    case 4: return _mm512_shuffle_f32x4(x, x, 0xb1);
    default: return _mm512_shuffle_f32x4(x, x, 0x4e);
    }
}

INLINE ints narrowed(const ints x[4]) {
    return (ints)_mm512_packus_epi16(_mm512_packs_epi32((__m512i)x[0], (__m512i)x[1]),
                                     _mm512_packs_epi32((__m512i)x[2], (__m512i)x[3]));
}
#else
INLINE floats larger(floats a, floats b) { return _mm256_max_ps(a, b); }
INLINE floats smaller(floats a, floats b) { return _mm256_min_ps(a, b); }
INLINE floats quotient(floats a, floats b) { return a / b; }
INLINE floats square_root(floats x) { return _mm256_sqrt_ps(x); }
INLINE ints nearest(floats x) { return (ints)_mm256_cvtps_epi32(x); }

INLINE floats swapped(floats x, int bit) {
    switch (bit) {
    case 1: return _mm256_shuffle_ps(x, x, 0xb1);
    case 2: return _mm256_shuffle_ps(x, x, 0x4e);
    default: return _mm256_permute2f128_ps(x, x, 1);
    }
}

INLINE ints narrowed(const ints x[4]) {
    return (ints)_mm256_packus_epi16(_mm256_packs_epi32((__m256i)x[0], (__m256i)x[1]),
                                     _mm256_packs_epi32((__m256i)x[2], (__m256i)x[3]));
}
#endif

#else
#include <arm_neon.h>

enum { BYTE_SHIFT = 128 };  // A Cortex-A76 multiplies signed bytes only by signed.

INLINE void relax(void) { __asm__ volatile("isb"); }
INLINE floats larger(floats a, floats b) { return vmaxq_f32(a, b); }
INLINE floats smaller(floats a, floats b) { return vminq_f32(a, b); }
INLINE floats quotient(floats a, floats b) { return a / b; }
INLINE floats square_root(floats x) { return vsqrtq_f32(x); }
INLINE ints nearest(floats x) { return vcvtnq_s32_f32(x); }
INLINE floats swapped(floats x, int bit) { return bit == 1 ? vrev64q_f32(x) : vextq_f32(x, x, 2); }

INLINE ints narrowed(const ints x[4]) {
    return (ints)vuzp1q_s8((int8x16_t)vuzp1q_s16((int16x8_t)x[0], (int16x8_t)x[1]),
                           (int8x16_t)vuzp1q_s16((int16x8_t)x[2], (int16x8_t)x[3]));
}
#endif
