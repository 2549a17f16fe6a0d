/* The unit of work for every contestant: given N, as its argument or in INPUT_N, prints {"n": N+1}.
 *
 * If N is JOB_HOLD, it hangs instead, under the name "@" and the microsecond at which it started.
 * A process's name can be read from outside any sandbox.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv) {
    const char *n = argc > 1 ? argv[1] : getenv("INPUT_N"), *hold = getenv("JOB_HOLD");
    if (!n)
        return 2;
    if (hold && !strcmp(n, hold)) {
        char name[32];
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        snprintf(name, sizeof name, "@%llx", now.tv_sec * 1000000ULL + now.tv_nsec / 1000);
        prctl(PR_SET_NAME, name);
        pause();
    }
    return printf("{\"n\": %d}\n", atoi(n) + 1) < 0;
}
