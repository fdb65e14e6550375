#include "base/process_local.hpp"

#include <pthread.h>

namespace pinledger {

constinit std::atomic<std::uint32_t> fork_depth{0};

namespace {

// Ahead of the static constructors of a program that links these objects.
[[gnu::constructor(101)]] void count_forks() {
  pthread_atfork(nullptr, nullptr, [] { ++fork_depth; });
}

}  // namespace
}  // namespace pinledger
