#pragma once

#include <mutex>
#include <optional>

#include "os/fork.hpp"
#include "os/memory_file.hpp"
#include "os/system.hpp"

namespace pinledger::backing {

/// The descriptor of the memory file behind a slab. While it is open, the slab's release can be
/// checked exactly. Forked children don't get it. Thread-safe, except for file().
class SlabFile {
 public:
  /// It is closed from the start if no such file can be made.
  explicit SlabFile(std::size_t bytes);
  ~SlabFile() { close(); }
  SlabFile(const SlabFile&) = delete;
  SlabFile& operator=(const SlabFile&) = delete;

  /// Null once it is closed.
  [[nodiscard]] const os::File* file() const { return file_ ? &file_->file() : nullptr; }

  /// Closes it unless the program can spare the descriptor for good. `is_only_check` gives it a
  /// better claim.
  void keep_if_spare(bool is_only_check) noexcept;

  /// Call it once the slab is unmapped. The file stays open only if the answer is `pinned`. That
  /// answer is slow, so it is repeated from memory for a time, which doubles up to a minute.
  os::SealAnswer seal(const os::System& system) noexcept;

  void close() noexcept;

 private:
  std::mutex mutex_;
  std::optional<os::UninheritedFile> file_;
  bool is_counted_ = false;
  std::optional<os::Clock::time_point> next_try_;
  std::chrono::seconds pause_{1};
};

}  // namespace pinledger::backing
