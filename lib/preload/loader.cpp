#include "preload/loader.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace pinledger::preload {
namespace {

enum class Watching { undecided, hooks, cupti };

constinit std::atomic<Watching> watching{Watching::undecided};

Watching decide(Watching wish) {
  Watching known = watching.load();
  return known == Watching::undecided && watching.compare_exchange_strong(known, wish) ? wish
                                                                                       : known;
}

const char* file_name_of(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash != nullptr ? slash + 1 : path;
}

/// The library that lies beside this one. Its name in LD_PRELOAD may be relative, or a link.
void* open_neighbour(const char* name) {
  Dl_info self{};
  void* handle = nullptr;
  std::array<char, PATH_MAX> folder{};
  std::array<char, PATH_MAX> real{};
  std::array<char, 2 * PATH_MAX> path{};
  if (::dladdr1(&watching, &self, &handle, RTLD_DL_LINKMAP) == 0 ||
      ::dlinfo(handle, RTLD_DI_ORIGIN, folder.data()) != 0 ||
      std::snprintf(path.data(), path.size(), "%s/%s", folder.data(),
                    file_name_of(self.dli_fname)) < 0 ||
      ::realpath(path.data(), real.data()) == nullptr) {
    return ::dlopen(name, RTLD_NOW);
  }
  const auto length = static_cast<int>(file_name_of(real.data()) - real.data());
  static_cast<void>(std::snprintf(path.data(), path.size(), "%.*s%s", length, real.data(), name));
  return ::dlopen(path.data(), RTLD_NOW);
}

}  // namespace

// Asking by version passes over every other library that replaces dlsym.
Dlsym libcs_dlsym() {
  static constinit std::atomic<void*> found{nullptr};
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"}) {
    if (found == nullptr) found = ::dlvsym(RTLD_NEXT, "dlsym", version);
  }
  return reinterpret_cast<Dlsym>(found.load());
}

Dlsym next_dlsym() {
  static constinit std::atomic<void*> found{nullptr};
  if (found == nullptr) found = libcs_dlsym()(RTLD_NEXT, "dlsym");
  return reinterpret_cast<Dlsym>(found.load());
}

void* drivers_own(const char* symbol) {
  // Never closed, since we keep pointers into it.
  static constinit std::atomic<void*> driver{nullptr};
  if (driver == nullptr) {
    void* loaded = ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (loaded == nullptr) return nullptr;
    driver = loaded;
  }
  return libcs_dlsym()(driver, symbol);
}

bool is_exempt(const void* code) {
  Dl_info module{};
  if (::dladdr(code, &module) == 0 || module.dli_fname == nullptr) return false;
  for (const char* prefix : {"libpinledger.so", "libpinledger_hooks", "libcuda.so", "libcupti"}) {
    if (std::strncmp(file_name_of(module.dli_fname), prefix, std::strlen(prefix)) == 0) return true;
  }
  return false;
}

void note_reached() { decide(Watching::hooks); }

bool claim_unless_reached() { return decide(Watching::cupti) == Watching::cupti; }

Hooks* hooks() {
  static constinit std::atomic<Hooks*> loaded{nullptr};
  static constinit std::atomic<bool> failed{false};
  if (Hooks* known = loaded.load(std::memory_order_acquire)) return known;
  if (failed) return nullptr;
  // No lock, since a library's constructor may call CUDA under the loader's. Racing threads get the
  // same object.
  void* library = open_neighbour(kHooksLibrary);
  if (void* function = library != nullptr ? libcs_dlsym()(library, kHooksFunction) : nullptr) {
    return loaded = reinterpret_cast<HooksFunction>(function)(decide(Watching::hooks) ==
                                                              Watching::hooks);
  }
  const char* reason = ::dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc
  if (!failed.exchange(true)) {
    ::dprintf(STDERR_FILENO, "pinledger: nothing is served or watched in this process: %s\n",
              reason);
  }
  return nullptr;
}

}  // namespace pinledger::preload
