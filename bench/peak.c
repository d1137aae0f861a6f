// Multiplies bytes that never leave the registers, with the kernels' own instructions.
#include "sums.h"

#if SHORT_SUMS
// This leaves out the widening of the sums, so no real product can reach it.
#define ADD_PRODUCTS(sums, bytes) add_shorts(sums, multiply_pairs(bytes, bytes))
enum { PRODUCTS = 4 * LANES };
#elif defined(__ARM_FEATURE_MATMUL_INT8)
#define ADD_PRODUCTS(sums, bytes) vmmlaq_s32(sums, (int8x16_t)bytes, (int8x16_t)bytes)
enum { PRODUCTS = 8 * LANES };
#else
#define ADD_PRODUCTS(sums, bytes) dot_quad(sums, bytes, 0, bytes)
enum { PRODUCTS = 4 * LANES };
#endif

// Gives the number of operations, at two a product. `seeds` differ, or the compiler would keep just one sum.
double multiply_in_registers(int64_t rounds, ints seeds[ROWS][VECTORS]) {
    ints sums[ROWS][VECTORS], bytes = seeds[0][0];
    UNROLLED for (int r = 0; r < ROWS; r++) UNROLLED for (int v = 0; v < VECTORS; v++) sums[r][v] = seeds[r][v];
    for (int64_t round = 0; round < rounds; round++) {
        UNROLLED for (int r = 0; r < ROWS; r++) {
            UNROLLED for (int v = 0; v < VECTORS; v++) sums[r][v] = ADD_PRODUCTS(sums[r][v], bytes);
        }
    }
    UNROLLED for (int r = 0; r < ROWS; r++) UNROLLED for (int v = 0; v < VECTORS; v++) seeds[r][v] = sums[r][v];
    return 2.0 * PRODUCTS * ROWS * VECTORS * rounds;
}
