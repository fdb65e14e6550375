/* Another preloaded library, of the kind that limits or traces a GPU. It replaces dlsym,
 * cuGetProcAddress and cuMemHostAlloc, and finds the driver's through dlsym. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef void* Dlsym(void*, const char*);
typedef int GetProcAddress(const char*, void**, int, uint64_t, int*);
typedef int HostAlloc(void**, size_t, unsigned);

static Dlsym* next_dlsym(void) {
  Dlsym* libcs = (Dlsym*)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
  if (libcs == NULL) libcs = (Dlsym*)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  if (libcs == NULL) libcs = (Dlsym*)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
  return (Dlsym*)libcs(RTLD_NEXT, "dlsym");
}

static _Thread_local int is_looking __attribute__((tls_model("initial-exec")));

static void* drivers(const char* name) {
  void* (*volatile look_up)(void*, const char*) = dlsym;
  is_looking = 1;
  void* found = look_up(dlopen("libcuda.so.1", RTLD_NOW), name);
  is_looking = 0;
  return found;
}

static int get_proc_address(const char* name, void** out, int version, uint64_t flags,
                            int* status) {
  /* No jump, so that the call comes from this library. */
  const volatile int result =
      ((GetProcAddress*)drivers("cuGetProcAddress_v2"))(name, out, version, flags, status);
  return result;
}

static int host_alloc(void** out, size_t bytes, unsigned flags) {
  HostAlloc* next = (HostAlloc*)drivers("cuMemHostAlloc");
  printf("the neighbour saw %zu bytes\n", bytes);
  return next(out, bytes, flags);
}

int cuMemHostAlloc(void** out, size_t bytes, unsigned flags) {
  return host_alloc(out, bytes, flags);
}

void* dlsym(void* handle, const char* name) {
  if (handle != RTLD_NEXT && !is_looking) {
    if (strcmp(name, "cuMemHostAlloc") == 0) return (void*)host_alloc;
    if (strcmp(name, "cuGetProcAddress_v2") == 0) return (void*)get_proc_address;
  }
  return next_dlsym()(handle, name);
}

/* True if RTLD_NEXT starts after this library, whoever else replaces dlsym. */
int neighbour_is_last(void) {
  void* (*volatile look_up)(void*, const char*) = dlsym;
  return look_up(RTLD_NEXT, "neighbour_is_last") == NULL;
}
