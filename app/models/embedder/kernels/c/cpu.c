// Tells which instruction sets this CPU runs. It is compiled for the oldest CPU of its architecture.

#if defined(__x86_64__)
#include <cpuid.h>

int has_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

int has_avxvnni(void) {
    unsigned a, b, c, d;  // Older compilers have no name for it.
    return has_avx2() && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a >> 4 & 1;
}

int has_avx512(void) { return has_avx2() && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw"); }

int has_avx512vnni(void) { return has_avx512() && __builtin_cpu_supports("avx512vnni"); }

#elif defined(__linux__)
#include <sys/auxv.h>

int has_dotprod(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }

int has_i8mm(void) { return has_dotprod() && getauxval(AT_HWCAP2) >> 13 & 1; }  // Older headers have no name for it.

#elif defined(__APPLE__)
#include <sys/sysctl.h>

int has_dotprod(void) { return 1; }

int has_i8mm(void) {
    int has = 0;
    size_t size = sizeof has;
    return !sysctlbyname("hw.optional.arm.FEAT_I8MM", &has, &size, NULL, 0) && has;
}
#endif
