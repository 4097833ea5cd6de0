/* storm CHILDREN MIN_MS MAX_MS: runs short children one after another, and prints the CPU seconds of all of it. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double used(int who) {
    struct rusage usage;
    getrusage(who, &usage);
    return usage.ru_utime.tv_sec + usage.ru_stime.tv_sec + (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

int main(int argc, char **argv) {
    int children = atoi(argv[1]), least = atoi(argv[2]), most = atoi(argv[3]);
    for (int child = 0; child < children; child++) {
        clock_t burn = (least + child * 7 % (most - least + 1)) * (CLOCKS_PER_SEC / 1000);
        if (fork() == 0) {
            while (clock() < burn) {}
            _exit(0);
        }
        wait(NULL);
    }
    printf("%f\n", used(RUSAGE_SELF) + used(RUSAGE_CHILDREN));
    fflush(stdout);
    getchar(); /* stays, as a job's shell would, until the test has looked */
}
