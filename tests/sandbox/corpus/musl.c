// Poses as Python, so that a trial start runs it under the real filter. It then loads a library
// with thread-local storage while a second thread lives, signals itself and forks.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *stay(void *unused) {
    sleep(60);
    return unused;
}

int main(int count, char **words) {
    if (!strstr(words[count - 1], "stdin")) {
        printf("{\"executable\":\"%s\",\"has_own_folder\": true, \"version\":[3,13],\"paths\":[\"%s\"]}\n", words[0], FOLDER);
        return 0;
    }
    alarm(20);
    pthread_t thread;
    if (pthread_create(&thread, NULL, stay, NULL)) return 1;
    if (!dlopen(FOLDER "/library.so", RTLD_NOW)) return 2;
    if (raise(SIGWINCH)) return 3;
    pid_t child = fork();
    if (child == 0) _exit(0);
    if (child < 0 || waitpid(child, NULL, 0) != child) return 4;
    fputs("all of it worked", stderr);
    return 0;
}
