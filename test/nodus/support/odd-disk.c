// Preloaded, it makes every file system lack what ODD_DISK names: "locks", "maps" or "size".
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int lacks(const char *feature) { return strstr(getenv("ODD_DISK"), feature) != NULL; }

#define FCNTL(name)                                         \
  int name(int fd, int command, ...) {                      \
    va_list rest;                                           \
    va_start(rest, command);                                \
    void *argument = va_arg(rest, void *);                  \
    va_end(rest);                                           \
    if (command == F_SETLK && lacks("locks")) {             \
      errno = ENOLCK;                                       \
      return -1;                                            \
    }                                                       \
    return REAL(name)(fd, command, argument);               \
  }
FCNTL(fcntl)
FCNTL(fcntl64)

#define MMAP(name)                                                              \
  void *name(void *at, size_t size, int mode, int flags, int fd, off_t from) {  \
    if (fd >= 0 && (flags & MAP_SHARED) && lacks("maps")) {                     \
      errno = ENODEV;                                                           \
      return MAP_FAILED;                                                        \
    }                                                                           \
    return REAL(name)(at, size, mode, flags, fd, from);                         \
  }
MMAP(mmap)
MMAP(mmap64)

int statfs64(const char *path, struct statfs64 *result) {
  int outcome = REAL(statfs64)(path, result);
  if (lacks("size")) result->f_blocks = result->f_bavail = 0;
  return outcome;
}
