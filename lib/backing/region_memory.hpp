#pragma once

#include <optional>
#include <string>

#include <pinledger/options.hpp>

#include "os/named_file.hpp"
#include "os/populate.hpp"

namespace pinledger::backing {

enum class Hugetlb { never, prefer, require };

/// The mapping of a region. Its pages are not made yet, unless another process has made them.
class RegionMemory {
 public:
  struct Shape {
    std::size_t bytes = 0;
    std::string shared_name;  ///< as os::NamedFile takes it; empty if it is this process's alone
    Hugetlb hugetlb = Hugetlb::never;
    Fork fork = Fork::hide;
    std::chrono::milliseconds join_timeout{};
  };

  /// Throws OUT_OF_MEMORY, SYSTEM_ERROR, or INVALID_ARGUMENT if the name stands for other memory.
  RegionMemory(const Shape& shape, const os::System& system);
  ~RegionMemory();
  RegionMemory(const RegionMemory&) = delete;
  RegionMemory& operator=(const RegionMemory&) = delete;

  /// What is to be pinned: the bytes that were asked for, or whole hugetlb pages.
  [[nodiscard]] Range range() const { return range_; }

  /// How much of it takes no more room when it is filled.
  [[nodiscard]] std::size_t bytes_in_memory() const;
  /// The same words in each process that shares it. Empty if it has no name.
  [[nodiscard]] std::string shared_identity() const;

  /// How much to fill at a time: enough for every thread, and soon over.
  [[nodiscard]] std::size_t batch_bytes() const { return batch_bytes_; }
  /// Makes the pages of `batch`, which lies within it. `how` says only where and on how many CPUs.
  /// Processes that share it take turns, until `is_cancelled`.
  void fill(Range batch, os::Population how, const std::function<bool()>& is_cancelled,
            const os::System& system) const;

 private:
  void open_file(const Shape& shape, const os::System& system);
  void require_same_shape(const Shape& shape) const;

  std::optional<os::NamedFile> named_file_;
  std::optional<os::UninheritedFile> own_file_;
  const os::File* file_ = nullptr;
  bool is_private_ = false;
  std::size_t hugetlb_page_ = 0;
  std::size_t batch_bytes_ = 0;
  Range range_;
};

}  // namespace pinledger::backing
