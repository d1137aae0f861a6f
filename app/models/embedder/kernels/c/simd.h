// All that differs between instruction sets. The compiler's flags choose one.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 64")

// The multiplier keeps ROWS x VECTORS sums in registers, and loads QUADS x 4 bytes of a row at once.
#if defined(__AVX512F__)
enum { LANES = 16, ROWS = 6, VECTORS = 4, QUADS = 1 };
#elif defined(__AVXVNNI__)
enum { LANES = 8, ROWS = 6, VECTORS = 2, QUADS = 1 };
#elif defined(__AVX2__)
enum { LANES = 8, ROWS = 4, VECTORS = 2, QUADS = 1 };
#elif defined(__ARM_FEATURE_DOTPROD)
enum { LANES = 4, ROWS = 4, VECTORS = 4, QUADS = 4 };
#else
#error "No kernels for this instruction set"
#endif

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t words __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#define AT(address) (*(floats *)(address))

INLINE floats all(float x) { return x - (floats){0}; }

INLINE ints lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return *(const ints *)numbers;
}

#if defined(__x86_64__)
#include <immintrin.h>

enum { BYTE_SHIFT = 0 };  // What is taken from an activation's byte to store it. Here it is unsigned.

INLINE void relax(void) { _mm_pause(); }

INLINE ints load_quads(const char *bytes) {
    int32_t quad;
    memcpy(&quad, bytes, sizeof quad);
    return quad - (ints){0};
}

#if defined(__AVX512F__)
INLINE floats larger(floats a, floats b) { return _mm512_max_ps(a, b); }
INLINE floats smaller(floats a, floats b) { return _mm512_min_ps(a, b); }
INLINE floats reciprocal(floats x) { return _mm512_rcp14_ps(x); }
INLINE floats swapped(floats x, int bit) { return _mm512_permutexvar_ps((__m512i)(lane_numbers() ^ bit), x); }
#else
INLINE floats larger(floats a, floats b) { return _mm256_max_ps(a, b); }
INLINE floats smaller(floats a, floats b) { return _mm256_min_ps(a, b); }
INLINE floats reciprocal(floats x) { return 1 / x; }
INLINE floats swapped(floats x, int bit) { return _mm256_permutevar8x32_ps(x, (__m256i)(lane_numbers() ^ bit)); }
#endif

// Without VNNI, each two neighbouring products are added in 16 bits, and could overflow.
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
enum { PAIRS_SATURATE = false };
#else
enum { PAIRS_SATURATE = true };
#endif

// In assembly, as GCC copies and spills the sums around the intrinsics.
INLINE ints dot(ints sums, ints quads, __attribute__((unused)) int quad, ints weights) {
#if defined(__AVX512VNNI__)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(quads), "v"(weights));
#elif defined(__AVXVNNI__)
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(quads), "x"(weights));
#else
    ints pairs;
    __asm__("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
            : "+v"(sums), "=&v"(pairs)
            : "v"(quads), "v"(weights), "v"(0x00010001 - (ints){0}));
#endif
    return sums;
}

INLINE ints add_bytes(ints sums, ints bytes) { return dot(sums, bytes, 0, 0x01010101 - (ints){0}); }

#else
#include <arm_neon.h>

enum { BYTE_SHIFT = 128, PAIRS_SATURATE = false };  // A Cortex-A76 multiplies signed bytes only by signed.

INLINE void relax(void) { __asm__ volatile("isb"); }
INLINE ints load_quads(const char *bytes) { return *(const ints *)bytes; }
INLINE floats larger(floats a, floats b) { return vmaxq_f32(a, b); }
INLINE floats smaller(floats a, floats b) { return vminq_f32(a, b); }
INLINE floats reciprocal(floats x) { return 1 / x; }
INLINE floats swapped(floats x, int bit) { return bit == 1 ? vrev64q_f32(x) : vextq_f32(x, x, 2); }

INLINE ints add_bytes(ints sums, ints bytes) { return vdotq_s32(sums, (int8x16_t)bytes, vdupq_n_s8(1)); }

INLINE ints dot(ints sums, ints quads, int quad, ints weights) {
    switch (quad) {
    case 0: return vdotq_laneq_s32(sums, (int8x16_t)weights, (int8x16_t)quads, 0);
    case 1: return vdotq_laneq_s32(sums, (int8x16_t)weights, (int8x16_t)quads, 1);
    case 2: return vdotq_laneq_s32(sums, (int8x16_t)weights, (int8x16_t)quads, 2);
    default: return vdotq_laneq_s32(sums, (int8x16_t)weights, (int8x16_t)quads, 3);
    }
}
#endif
