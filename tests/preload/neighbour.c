/* Another preloaded library, of the kind that limits or traces a GPU. It replaces dlsym and
 * cuMemHostAlloc, and finds the driver's through dlsym. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

typedef void* Dlsym(void*, const char*);
typedef int HostAlloc(void**, size_t, unsigned);

static Dlsym* next_dlsym(void) {
  Dlsym* libcs = (Dlsym*)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
  if (libcs == NULL) libcs = (Dlsym*)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  if (libcs == NULL) libcs = (Dlsym*)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
  return (Dlsym*)libcs(RTLD_NEXT, "dlsym");
}

static _Thread_local int is_looking __attribute__((tls_model("initial-exec")));

static int host_alloc(void** out, size_t bytes, unsigned flags) {
  void* (*volatile look_up)(void*, const char*) = dlsym;
  is_looking = 1;
  HostAlloc* next = (HostAlloc*)look_up(dlopen("libcuda.so.1", RTLD_NOW), "cuMemHostAlloc");
  is_looking = 0;
  printf("the neighbour saw %zu bytes\n", bytes);
  return next(out, bytes, flags);
}

int cuMemHostAlloc(void** out, size_t bytes, unsigned flags) {
  return host_alloc(out, bytes, flags);
}

void* dlsym(void* handle, const char* name) {
  if (handle != RTLD_NEXT && !is_looking && strcmp(name, "cuMemHostAlloc") == 0) {
    return (void*)host_alloc;
  }
  return next_dlsym()(handle, name);
}

/* True if RTLD_NEXT starts after this library, whoever else replaces dlsym. */
int neighbour_is_last(void) {
  void* (*volatile look_up)(void*, const char*) = dlsym;
  return look_up(RTLD_NEXT, "neighbour_is_last") == NULL;
}
