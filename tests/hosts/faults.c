// A library for LD_PRELOAD that fakes the resolver and the wall clock. Files in the working folder
// control it:
//
//   NAME.test   holds the addresses of that host name. The lookup fails if the file is missing, and
//               hangs for as long as the file holds "hang". A lookup that hangs creates "hanging",
//               and one that succeeds creates "answered".
//   stepped     puts the wall clock back by an hour. A reading of any clock then creates "noticed".
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static void create(const char *path) { close(open(path, O_CREAT | O_WRONLY | O_CLOEXEC, 0600)); }

int getaddrinfo(const char *name, const char *port, const struct addrinfo *hints,
                struct addrinfo **found) {
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    if (!name || !strstr(name, ".test")) return real(name, port, hints, found);
    *found = 0;
    for (;; usleep(5000)) {
        char address[64] = "";
        int file = open(name, O_RDONLY | O_CLOEXEC);
        if (file < 0) return EAI_NONAME;
        ssize_t length = read(file, address, sizeof address - 1);
        close(file);
        if (!strcmp(address, "hang")) create("hanging");
        else if (length > 0) {
            for (char *rest, *one = strtok_r(address, " ", &rest); one; one = strtok_r(0, " ", &rest)) {
                if (real(one, port, hints, found)) return EAI_FAIL;
                while (*found) found = &(*found)->ai_next;
            }
            create("answered");
            return 0;
        }
    }
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = syscall(SYS_clock_gettime, clock, now);
    if (!access("stepped", F_OK)) {
        create("noticed");
        if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) now->tv_sec -= 3600;
    }
    return result;
}

int gettimeofday(struct timeval *now, void *zone) {
    struct timespec exact;
    int result = clock_gettime(CLOCK_REALTIME, &exact);
    *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
    return result;
}
