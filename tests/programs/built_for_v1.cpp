// Compiled with the headers in tests/fixtures/v1/include, and run with today's library. It prints
// the figures that those headers' layouts and inline functions give it.
#include <iostream>
#include <vector>

#include <pinledger/allocator.hpp>
#include <pinledger/leak_check.hpp>
#include <pinledger/pinledger.hpp>
#include <pinledger/scoped_tag.hpp>

using namespace pinledger::literals;

namespace {

/// A library that wrote more than the program has room for would hit the guard.
template <class T>
struct Guarded {
  T value;
  std::uint64_t guard = 777;
};

}  // namespace

int main() try {
  const Guarded<pinledger::Options> options{pinledger::parse_options(
      "budget=64M,wait_timeout=7s", {.name = "old", .backing = pinledger::Backing::pageable})};
  Guarded<pinledger::Pool> guarded{pinledger::Pool(options.value)};
  pinledger::Pool& pool = guarded.value;
  const pinledger::LeakCheck leaks(pool);
  const pinledger::Buffer buffer = pool.allocate(1000, pool.long_lived_tag("weights"));
  std::vector<char> own(100);
  pinledger::PinnedRange range = pool.pin(own.data(), own.size(), pool.tag("own"));
  const pinledger::ScopedTag scope(pool, "vector");
  const pinledger::Vector<char> vector(10, pinledger::Allocator<char>(pool));

  std::cout << pool.options().name << ' ' << pool.options().wait_timeout.count() << ' '
            << pool.stats().budget_bytes << ' ' << pool.stats().live_bytes << ' '
            << pool.audit().agrees() << ' ' << !leaks.report().empty() << '\n';
  range.unpin();
  for (const pinledger::TagStats& tag : pool.tags()) {
    std::cout << tag.name << ' ' << tag.live_bytes << ' ' << tag.long_lived << '\n';
  }
  try {
    static_cast<void>(pool.allocate(1_GiB));
  } catch (const pinledger::Error& error) {
    std::cout << pinledger_status_name(error.status()) << '\n';
  }
  std::cout << pinledger::option_table()[1].key << ' ' << options.guard << ' ' << guarded.guard
            << '\n';
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
