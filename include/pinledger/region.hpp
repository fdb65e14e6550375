#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <span>
#include <string>

#include <pinledger/region.h>
#include <pinledger/pool.hpp>

namespace pinledger {

/// One large, contiguous range of pinned memory. <pinledger/region.h> gives the options, and each
/// call's errors, which are thrown as Error here.
///
/// It is move-only, and may outlive its pool. The const members and cancel() are thread-safe.
class Region {
 public:
  Region() noexcept = default;

  /// Returns when the region is pinned, unless `options` has background=yes.
  Region(Pool& pool, std::size_t bytes, Tag tag = Tag::untagged, std::string_view options = {}) {
    pinledger_region* made = nullptr;
    check(pinledger_region_create(pool.handle(), bytes, static_cast<std::uint32_t>(tag),
                                  std::string(options).c_str(), &made));
    handle_.reset(made);
  }

  /// Null until the region is pinned.
  [[nodiscard]] void* data() const noexcept { return pinledger_region_data(handle()); }
  [[nodiscard]] std::size_t size() const noexcept { return pinledger_region_size(handle()); }

  /// Waits until the region is pinned, and views it as whole elements.
  template <class T>
  [[nodiscard]] std::span<T> as() const {
    wait();
    return {static_cast<T*>(data()), size() / sizeof(T)};
  }

  /// From 0 to 1.
  [[nodiscard]] double progress() const noexcept { return pinledger_region_progress(handle()); }

  /// Both throw what the pinning failed with. The second is false if the time runs out.
  void wait() const { check(pinledger_region_wait(handle(), -1)); }
  [[nodiscard]] bool wait_for(std::chrono::milliseconds timeout) const {
    const int status = pinledger_region_wait(handle(), std::max<std::int64_t>(timeout.count(), 0));
    if (status != PINLEDGER_WOULD_WAIT) check(status);
    return status == PINLEDGER_OK;
  }

  /// Stops the pinning, and gives its memory back. A region that is pinned already stays so.
  void cancel() noexcept { pinledger_region_cancel(handle()); }

  /// Ends the region now, as the destructor would. End all copies first.
  void release() noexcept { handle_.reset(); }

  /// This region for the C API. It must not be passed to pinledger_region_destroy.
  [[nodiscard]] pinledger_region* handle() const noexcept { return handle_.get(); }

 private:
  struct Destroy {
    void operator()(pinledger_region* region) const noexcept { pinledger_region_destroy(region); }
  };
  static void check(int status) {
    if (status != PINLEDGER_OK) throw Error(static_cast<Status>(status), pinledger_last_error());
  }

  std::unique_ptr<pinledger_region, Destroy> handle_;
};

}  // namespace pinledger
