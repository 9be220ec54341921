/* Tries one thing that a shell cannot, and exits with 0 if it worked. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/syscall.h>
#endif

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    const char *what = argv[1], *path = argc > 2 ? argv[2] : "";
    struct sockaddr_un unix_address = {.sun_family = AF_UNIX};
    strncpy(unix_address.sun_path, path, sizeof unix_address.sun_path - 1);
    if (path[0] == '@') unix_address.sun_path[0] = 0;
    struct sockaddr *address = (struct sockaddr *)&unix_address;
    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    int pair[2];

    if (!strcmp(what, "connect")) return connect(socket(AF_UNIX, SOCK_STREAM, 0), address, length) != 0;
    if (!strcmp(what, "pair")) return socketpair(AF_UNIX, SOCK_STREAM, 0, pair) != 0;
    if (!strcmp(what, "datagram"))
        return socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) || sendto(pair[0], "x", 1, 0, address, length) != 1;
    if (!strcmp(what, "serve")) {
        int server = socket(AF_UNIX, SOCK_STREAM, 0);
        return bind(server, address, length) || listen(server, 1) ||
               connect(socket(AF_UNIX, SOCK_STREAM, 0), address, length);
    }
    if (!strcmp(what, "truncate")) return truncate(path, 0) != 0 && open(path, O_RDONLY | O_TRUNC) < 0;
    if (!strcmp(what, "orphan")) { /* A daemon, with neither our session nor our environment. */
        if (fork()) return 0;
        setsid();
        return execve(argv[0], (char *[]){argv[0], "hold", argv[2], NULL}, (char *[]){NULL});
    }
    if (!strcmp(what, "hold")) { /* Locks a file for as long as it lives. */
        int file = open(path, O_WRONLY | O_CREAT, 0600);
        return flock(file, LOCK_EX) || write(file, "x", 1) != 1 || sleep(60);
    }
#ifdef __linux__
    char parameters[120] = {0};
    if (!strcmp(what, "io_uring")) return syscall(SYS_io_uring_setup, 1, parameters) < 0;
    /* Asks for this process's own keyring. */
    if (!strcmp(what, "keyring")) return syscall(SYS_keyctl, 0, -2, 1) < 0;
#endif
    return 2;
}
