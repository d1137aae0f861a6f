// Multiplies bytes that never leave the registers, with the kernels' own instructions.
#include "simd.h"

// Gives the number of operations, at two a product. `seeds` differ, or the compiler would keep just one sum.
double multiply_in_registers(int64_t rounds, ints seeds[ROWS][VECTORS]) {
    ints sums[ROWS][VECTORS], bytes = seeds[0][0];
    UNROLLED for (int r = 0; r < ROWS; r++) UNROLLED for (int v = 0; v < VECTORS; v++) sums[r][v] = seeds[r][v];
    for (int64_t round = 0; round < rounds; round++) {
        UNROLLED for (int r = 0; r < ROWS; r++) {
            UNROLLED for (int v = 0; v < VECTORS; v++) sums[r][v] = dot(sums[r][v], bytes, 0, bytes);
        }
    }
    UNROLLED for (int r = 0; r < ROWS; r++) UNROLLED for (int v = 0; v < VECTORS; v++) seeds[r][v] = sums[r][v];
    return 2.0 * 4 * LANES * ROWS * VECTORS * rounds;
}
