// Makes one call of the kernels, as a program that qemu can run. Arrays are files, which it changes in place.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels.c"

static void *mapped(const char *path) {
    int file = open(path, O_RDWR);
    void *bytes = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (bytes == MAP_FAILED) {
        perror(path);
        exit(1);
    }
    return bytes;
}

// The arguments are the four tables, the stages' count, the three sizes, the bounds, three numbers, and the given arrays.
static void run(char **a, int count) {
    struct program program = {mapped(a[0]), mapped(a[1]), mapped(a[2]), mapped(a[3]), atol(a[4]), atol(a[5]), atol(a[6]), atol(a[7])};
    const int64_t *bounds = mapped(a[8]), sequences = atol(a[9]), threads = atol(a[10]);
    atomic_int abandoned = atoi(a[11]);
    char *given[count - 12];
    for (int n = 12; n < count; n++) given[n - 12] = mapped(a[n]);
    char *workspace = aligned_alloc(64, crossfind_workspace_bytes(&program, bounds, sequences, threads));
    crossfind_run(&program, bounds, sequences, threads, given, workspace, &abandoned);
}

int main(int count, char **arguments) {
    char *function = arguments[1], **a = arguments + 2;
    if (!strcmp(function, "op_code")) printf("%ld", crossfind_op_code(a[0]));
    else if (!strcmp(function, "matrix_bytes")) printf("%ld", crossfind_matrix_bytes(atol(a[0]), atol(a[1])));
    else if (!strcmp(function, "pack")) crossfind_pack(mapped(a[0]), mapped(a[1]), atol(a[2]), atol(a[3]), atol(a[4]));
    else run(a, count - 2);
}
