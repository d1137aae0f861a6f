// x86's products of unsigned bytes and signed weights. simd.h includes this.
//
// They are in assembly, as GCC copies and spills the sums around the intrinsics.
#pragma once

#if SHORT_SUMS
// Gives the sum of each two neighbouring products, in 16 bits. It saturates.
INLINE ints multiply_pairs(ints bytes, ints weights) {
    ints pairs;
    __asm__ volatile("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(bytes), "v"(weights));
    return pairs;
}

// In 16 bits. It wraps around.
INLINE ints add_shorts(ints sums, ints shorts) {
    __asm__ volatile("vpaddw %1, %0, %0" : "+v"(sums) : "vm"(shorts));
    return sums;
}

// Multiplies each two 16-bit sums by their factors, and adds them to a 32-bit total that stays in memory.
INLINE void add_widened(ints *totals, ints sums, ints factors) {
    __asm__ volatile("vpmaddwd %2, %1, %1; vpaddd %0, %1, %1; vmovups %1, %0" : "+m"(*totals), "+&v"(sums) : "v"(factors));
}
#else
// Adds the products of each lane's four bytes to its sum.
INLINE ints dot(ints sums, ints bytes, ints weights) {
#if defined(__AVX512VNNI__)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(bytes), "v"(weights));
#else
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(bytes), "x"(weights));
#endif
    return sums;
}
#endif
