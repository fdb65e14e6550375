// libpinledger_preload.so. A program finds the driver's calls by linking to them, by dlsym or by
// cuGetProcAddress. Each of those ways leads to the hooks.
#include <dlfcn.h>

#include <atomic>
#include <cstring>
#include <utility>

#include "preload/entry_points.hpp"
#include "preload/loader.hpp"

#define PINLEDGER_EXPORT extern "C" [[gnu::visibility("default")]]
#define PINLEDGER_ALL_POINTS(X) PINLEDGER_ENTRY_POINTS(X) PINLEDGER_LOOKUP_POINTS(X)
#define PINLEDGER_UNPACK(...) __VA_ARGS__

namespace pinledger::preload {
namespace {

using namespace driver;

/// Of the newest CUDA whose calls entry_points.hpp was compared with.
constexpr int kNewestKnownVersion = 13000;
constexpr std::uint64_t kPerThreadStreamSemantics = 2;

#define PINLEDGER_NAME(symbol, ...) symbol,
enum class Entry : std::uint8_t { PINLEDGER_ALL_POINTS(PINLEDGER_NAME) count };

/// A linked call goes on to the next library that exports it. One that was looked up goes on to
/// what the lookup found.
enum class Route : std::uint8_t { linked, looked_up };

struct Row {
  const char* symbol = nullptr;
  int since = 0;
  const char* hook = nullptr;
  std::atomic<void*> linked_target{nullptr};
  std::atomic<void*> looked_up_target{nullptr};
};

#define PINLEDGER_ROW(symbol, since, hook, ...) {#symbol, since, #hook},
constinit std::array<Row, static_cast<std::size_t>(Entry::count)> rows{
    {PINLEDGER_ALL_POINTS(PINLEDGER_ROW)}};

Row& row_of(Entry entry) { return rows[static_cast<std::size_t>(entry)]; }

/// The call that this thread is passing on.
[[gnu::tls_model("initial-exec")]] constinit thread_local const Row* passing_on = nullptr;

/// A pool is pinning on this thread. It looks the driver up without us, but another preloaded
/// library can lead its calls here all the same.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool stands_aside = false;

/// Another preloaded library may look up the driver's call to pass it on, and so get ours.
bool has_come_back(const Row& row) {
  return passing_on != nullptr && std::strcmp(passing_on->hook, row.hook) == 0;
}

void* target_of(Row& row, Route route) {
  if (void* own = has_come_back(row) ? drivers_own(row.symbol) : nullptr) return own;
  if (route == Route::looked_up) return row.looked_up_target;
  if (row.linked_target == nullptr) {
    // A driver that came with a plugin is not among the libraries that RTLD_NEXT searches.
    void* next = next_dlsym()(RTLD_NEXT, row.symbol);
    row.linked_target = next != nullptr ? next : drivers_own(row.symbol);
  }
  return row.linked_target;
}

template <Entry entry, Route route, class... Arguments>
Result pass_on(Arguments... arguments) {
  const auto target = reinterpret_cast<Next<Arguments...>>(target_of(row_of(entry), route));
  if (target == nullptr) return kNotInitialized;
  const Row* outer = std::exchange(passing_on, &row_of(entry));
  const Result result = target(arguments...);
  passing_on = outer;
  return result;
}

template <Entry entry, Route route, auto hook, class... Arguments>
Result enter(Arguments... arguments) {
  const Next<Arguments...> next = pass_on<entry, route, Arguments...>;
  Row& row = row_of(entry);
  const bool is_hooked = !stands_aside && !has_come_back(row) && target_of(row, route) != nullptr;
  Hooks* const found = is_hooked ? hooks() : nullptr;
  return found != nullptr ? (found->*hook)(next, arguments...) : next(arguments...);
}

/// Our function in place of `found`, which is the driver's for that row.
void* stand_in_for(Row& row, void* found, const void* caller);

/// The row of what cuGetProcAddress gives for these arguments, if that is hooked.
Row* find_row(const char* name, int version, std::uint64_t flags) {
  const std::size_t length = std::strlen(name);
  Row* newest = nullptr;
  for (Row& row : rows) {
    if (row.since > version || std::strncmp(row.symbol, name, length) != 0) continue;
    const char* suffix = row.symbol + length;
    const bool per_thread = (flags & kPerThreadStreamSemantics) != 0;
    if (*suffix == '\0' || std::strcmp(suffix, "_v2") == 0 ||
        (per_thread && std::strcmp(suffix, "_ptsz") == 0)) {
      newest = &row;
    }
  }
  return newest;
}

template <Entry entry, Route route, class... Status>
Result look_up(const void* caller, const char* name, void** out, int version, std::uint64_t flags,
               Status... status) {
  const Result result = pass_on<entry, route>(name, out, version, flags, status...);
  if (result != kSuccess || name == nullptr || out == nullptr || *out == nullptr) return result;
  Row* row = has_come_back(row_of(entry)) ? nullptr : find_row(name, version, flags);
  if (row == nullptr) return result;
  if (version > kNewestKnownVersion) {
    // A newer form of the call may take other arguments.
    void* known = nullptr;
    pass_on<entry, route>(name, &known, kNewestKnownVersion, flags, Status{}...);
    if (known != *out) return result;
  }
  *out = stand_in_for(*row, *out, caller);
  return result;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PINLEDGER_DEFINE(symbol, function, parameters, ...)                              \
  Result symbol##_looked_up parameters {                                                 \
    return function(Entry::symbol, Route::looked_up, __VA_ARGS__);                       \
  }                                                                                      \
  Result symbol##_linked parameters asm(#symbol) __attribute__((visibility("default"))); \
  Result symbol##_linked parameters { return function(Entry::symbol, Route::linked, __VA_ARGS__); }
#define PINLEDGER_ENTER(entry, route, hook, arguments) enter<entry, route, &Hooks::hook> arguments
#define PINLEDGER_LOOK_UP(entry, route, arguments) \
  look_up<entry, route>(__builtin_return_address(0), PINLEDGER_UNPACK arguments)
#define PINLEDGER_DEFINE_ENTRY(symbol, since, hook, parameters, arguments) \
  PINLEDGER_DEFINE(symbol, PINLEDGER_ENTER, parameters, hook, arguments)
#define PINLEDGER_DEFINE_LOOKUP(symbol, since, hook, parameters, arguments) \
  PINLEDGER_DEFINE(symbol, PINLEDGER_LOOK_UP, parameters, arguments)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace

PINLEDGER_ENTRY_POINTS(PINLEDGER_DEFINE_ENTRY)
PINLEDGER_LOOKUP_POINTS(PINLEDGER_DEFINE_LOOKUP)

namespace {

void* stand_in_for(Row& row, void* found, const void* caller) {
#define PINLEDGER_OURS(symbol, ...) \
  {reinterpret_cast<void*>(symbol##_looked_up), reinterpret_cast<void*>(symbol##_linked)},
  const std::array<std::pair<void*, void*>, rows.size()> ours{
      {PINLEDGER_ALL_POINTS(PINLEDGER_OURS)}};
  const auto [looked_up, linked] = ours[static_cast<std::size_t>(&row - rows.data())];
  note_reached();
  if (found == looked_up || found == linked || is_exempt(caller)) return found;
  row.looked_up_target = found;
  return looked_up;
}

/// It calls nothing until the name looks like the driver's: a sanitizer looks up libc's functions,
/// cuserid among them, before any of them works.
Row* find_row(const char* symbol) {
  if (symbol[0] != 'c' || symbol[1] != 'u' || symbol[2] < 'A' || symbol[2] > 'Z') return nullptr;
  for (Row& row : rows) {
    if (std::strcmp(row.symbol, symbol) == 0) return &row;
  }
  return nullptr;
}

/// Fails as dlsym would have, with its message for dlerror.
[[gnu::noinline]] void* find_none(const char* symbol) {
  next_dlsym()(RTLD_NEXT, symbol);
  return nullptr;
}

[[gnu::noinline]] void* find_in(void* handle, Row& row, const void* caller) {
  // In this order, so that dlerror speaks of the program's own lookup.
  void* drivers = drivers_own(row.symbol);
  const bool is_drivers = drivers != nullptr && libcs_dlsym()(handle, row.symbol) == drivers;
  void* found = next_dlsym()(handle, row.symbol);
  return is_drivers && found != nullptr ? stand_in_for(row, found, caller) : found;
}

}  // namespace
}  // namespace pinledger::preload

// RTLD_NEXT and RTLD_DEFAULT depend on who calls, so those must be passed on with a jump. This file
// is always optimised for that, and a test checks it.
PINLEDGER_EXPORT void* dlsym(void* handle, const char* name) noexcept {
  using namespace pinledger::preload;
  Row* row = handle != RTLD_NEXT ? find_row(name) : nullptr;
  if (row != nullptr && handle != RTLD_DEFAULT) {
    return find_in(handle, *row, __builtin_return_address(0));
  }
  // A program that asks whether it has a driver must not find our functions.
  if (row != nullptr && target_of(*row, Route::linked) == nullptr) return find_none(name);
  return next_dlsym()(handle, name);
}

/// For libpinledger_watch.so, which stands back if this is true.
PINLEDGER_EXPORT bool pinledger_preload_watches() {
  using namespace pinledger::preload;
  Hooks* const found = claim_unless_reached() ? nullptr : hooks();
  if (found != nullptr) found->start();
  return found != nullptr;
}

/// For a pool's turn at the driver.
PINLEDGER_EXPORT void pinledger_preload_step_aside(bool aside) {
  pinledger::preload::stands_aside = aside;
}

/// For the adapters of PyTorch and CuPy: Hooks::note_block.
PINLEDGER_EXPORT void pinledger_preload_note_block(const void* block, std::size_t bytes) {
  if (auto* found = pinledger::preload::hooks()) found->note_block(block, bytes);
}

// NOLINTNEXTLINE(readability-identifier-naming)
PINLEDGER_EXPORT const char* __asan_default_options() {
  // AddressSanitizer refuses to run unless it is the first library, for fear of a replaced malloc.
  return "verify_asan_link_order=0";
}
