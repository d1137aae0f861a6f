// hnswlib's own Python module, given an inner product that is fast on every CPU. hatch_build.py compiles this file.
//
// As published, hnswlib has vector code for x86 alone, and chooses it when it is compiled. So it is slow on Arm, and a
// build that moves to another x86 machine either crashes or wastes that machine's wider registers. Here the choice is made
// at run time, through hnswlib's interface for custom distances. Its source and its file format are unchanged.

#include <Python.h>

#include <cstring>

#include "hnswlib.h"

namespace {

typedef float Floats4 __attribute__((vector_size(16)));
typedef float Floats8 __attribute__((vector_size(32)));
typedef float Floats16 __attribute__((vector_size(64)));

// Inlining makes the compiler use the instruction set of the caller.
#define INLINE inline __attribute__((always_inline))

template <typename Floats>
INLINE void add_product(Floats &sum, const float *a, const float *b) {
    Floats x, y;  // hnswlib does not align its vectors.
    std::memcpy(&x, a, sizeof x);
    std::memcpy(&y, b, sizeof y);
    sum += x * y;
}

template <typename Floats>
INLINE float distance(const void *first, const void *second, const void *dimensions) {
    const auto *a = static_cast<const float *>(first), *b = static_cast<const float *>(second);
    const size_t size = *static_cast<const size_t *>(dimensions), lanes = sizeof(Floats) / sizeof(float);
    Floats sums[4] = {};  // With one sum, each addition would wait for the one before it.
    size_t i = 0;
    for (; i + 4 * lanes <= size; i += 4 * lanes)
        for (size_t k = 0; k < 4; k++) add_product(sums[k], a + i + k * lanes, b + i + k * lanes);
    for (; i + lanes <= size; i += lanes) add_product(sums[0], a + i, b + i);

    const Floats wide = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    Floats4 pieces[lanes / 4];
    std::memcpy(pieces, &wide, sizeof wide);
    for (size_t k = 1; k < lanes / 4; k++) pieces[0] += pieces[k];
    float sum = (pieces[0][0] + pieces[0][1]) + (pieces[0][2] + pieces[0][3]);
    for (; i < size; i++) sum += a[i] * b[i];
    return 1 - sum;
}

struct Variant {
    const char *instruction_set;
    hnswlib::DISTFUNC<float> distance;
};

#if defined(__x86_64__)
__attribute__((target("avx512f"))) float distance_avx512(const void *a, const void *b, const void *dimensions) {
    return distance<Floats16>(a, b, dimensions);
}

__attribute__((target("avx2,fma"))) float distance_avx2(const void *a, const void *b, const void *dimensions) {
    return distance<Floats8>(a, b, dimensions);
}

__attribute__((target("avx"))) float distance_avx(const void *a, const void *b, const void *dimensions) {
    return distance<Floats8>(a, b, dimensions);
}
#endif

Variant fastest_variant() {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f")) return {"avx512", distance_avx512};
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return {"avx2", distance_avx2};
    if (__builtin_cpu_supports("avx")) return {"avx", distance_avx};
    return {"sse2", distance<Floats4>};
#elif defined(__aarch64__)
    return {"neon", distance<Floats4>};
#else
    return {"generic", distance<Floats4>};
#endif
}

}  // namespace

namespace hnswlib {
struct PortableInnerProductSpace : InnerProductSpace {
    using InnerProductSpace::InnerProductSpace;
    DISTFUNC<float> get_dist_func() override { return fastest_variant().distance; }
};
}  // namespace hnswlib

// For ctypes, so that a check can tell which variant a CPU gets.
extern "C" __attribute__((visibility("default"))) const char *crossfind_instruction_set() {
    return fastest_variant().instruction_set;
}

#define InnerProductSpace PortableInnerProductSpace
#include "bindings.cpp"
