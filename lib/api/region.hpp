#pragma once

#include <condition_variable>
#include <exception>
#include <thread>

#include "api/region_options.hpp"
#include "pool/core.hpp"

namespace pinledger::detail {

/// A region's life: mapped, then pinned or failed, then released. <pinledger/region.h> gives the
/// contract of each call.
class RegionCore {
 public:
  RegionCore(Core& pool, std::size_t bytes, std::uint32_t tag, std::string_view options);
  /// Not for a forked child.
  ~RegionCore();
  RegionCore(const RegionCore&) = delete;
  RegionCore& operator=(const RegionCore&) = delete;

  /// Throws WOULD_WAIT when `timeout` runs out.
  void wait(std::optional<std::chrono::milliseconds> timeout);
  void cancel() noexcept;

  [[nodiscard]] void* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return bytes_; }
  [[nodiscard]] double progress() const noexcept { return data_ != nullptr ? 1 : progress_.load(); }
  [[nodiscard]] bool inherited() const noexcept { return pool_->inherited(); }

 private:
  [[nodiscard]] std::unique_ptr<backing::RegionMemory> map(const RegionOptions& options) const;
  void pin(std::size_t stride, heap::Stamp stamp) noexcept;

  const std::shared_ptr<Core> pool_;
  const std::size_t bytes_;
  std::atomic<void*> data_{nullptr};
  std::atomic<double> progress_{0};
  std::atomic<bool> cancelled_{false};
  std::atomic<std::thread::id> pinner_id_;

  // The pinning thread's, until `pin_has_ended_`.
  std::unique_ptr<backing::RegionMemory> memory_;
  std::size_t ticket_ = 0;
  std::exception_ptr failure_;

  std::mutex mutex_;
  std::condition_variable pin_ended_;
  bool pin_has_ended_ = false;
  std::thread pinner_;
};

}  // namespace pinledger::detail
