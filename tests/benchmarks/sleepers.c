/* sleepers COUNT CGROUP...: COUNT processes dealt out over the cgroups. One in twenty wakes four times a second. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int count = atoi(argv[1]), cgroups = argc - 2;
    for (int index = 0; index < count; index++) {
        pid_t pid = fork();
        if (pid < 0) return perror("fork"), 1;
        if (pid == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            for (;;) index < count / 20 ? usleep(250000) : pause();
        }
        int members = open(argv[2 + index % cgroups], O_WRONLY);
        if (dprintf(members, "%d", pid) < 0) return perror("cgroup"), 1;
        close(members);
    }
    puts("ready");
    fflush(stdout);
    getchar();
}
