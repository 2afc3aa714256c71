/* Checks every kernel of the architecture that it is built for. The CPU must have them all. */
#include <stdio.h>

#include "tests/unit/support/kernel_checks.h"

int main(void)
{
    bool passed = best_kernel == kernels[0] && kernels[1];

    printf("chosen: %s\n", best_kernel->name);
    for (size_t i = 0; passed && kernels[i]; i++) {
        passed = check_kernel(kernels[i]) == 0;
        printf("%s: %s\n", kernels[i]->name, passed ? "ok" : "FAILED");
    }
    return !passed;
}
