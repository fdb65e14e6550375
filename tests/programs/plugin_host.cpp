// Loads the library, uses it on a thread, and closes it while that thread and a pool still live.
#include <dlfcn.h>

#include <iostream>
#include <thread>

#include "pinledger/pinledger.h"

int main(int /*argc*/, char** argv) {
  for (int round = 0; round < 3; ++round) {
    std::thread([&] {
      void* library = ::dlopen(argv[1], RTLD_NOW);
      const auto create = reinterpret_cast<decltype(&pinledger_pool_create)>(
          ::dlsym(library, "pinledger_pool_create"));
      const auto allocate =
          reinterpret_cast<decltype(&pinledger_alloc)>(::dlsym(library, "pinledger_alloc"));
      pinledger_pool* pool = nullptr;
      void* block = nullptr;
      // So short an age keeps the background thread busy in the library's code.
      std::cout << create("leak_age=100ms", &pool);
      std::cout << allocate(pool, 4096, 0, &block) << ::dlclose(library);
    }).join();
    // The pool's own thread still runs the library's code, so the library must still be loaded.
    void* still_loaded = ::dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD);
    if (still_loaded == nullptr || ::dlclose(still_loaded) != 0) return 1;
  }
}
