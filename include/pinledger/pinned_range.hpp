#pragma once

#include <cstddef>
#include <utility>

#include <pinledger/buffer.hpp>

namespace pinledger {

/// Keeps memory of the program's own pinned, and unpins it when it ends. It may outlive its pool,
/// but not the memory. Not for use by two threads at once.
class PINLEDGER_API PinnedRange {
 public:
  PinnedRange() noexcept = default;
  PinnedRange(PinnedRange&& other) noexcept
      : core_(other.core_), data_(std::exchange(other.data_, nullptr)) {}
  PinnedRange& operator=(PinnedRange&& other) noexcept {
    PinnedRange taken(std::move(other));
    std::swap(core_, taken.core_);
    std::swap(data_, taken.data_);
    return *this;
  }
  PinnedRange(const PinnedRange&) = delete;
  PinnedRange& operator=(const PinnedRange&) = delete;
  ~PinnedRange() { unpin(); }

  [[nodiscard]] void* data() const noexcept { return data_; }

  /// Unpins now. It can wait for running kernels, so it is not for host callbacks.
  void unpin() noexcept;

 private:
  friend class Pool;
  PinnedRange(detail::Core* core, void* data) noexcept : core_(core), data_(data) {}

  detail::Core* core_ = nullptr;  // only unpin() can read it
  void* data_ = nullptr;
};

}  // namespace pinledger
