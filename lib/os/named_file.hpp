#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <thread>

#include "os/fork.hpp"

namespace pinledger::os {

/// An open file that one user's processes find by a name. The name lasts exactly as long as one of
/// them holds the file, however they end, and leaves nothing in any folder.
///
/// The name is a listening Unix socket in the abstract namespace. Every holder has that socket and
/// a thread that answers on it, by passing on the socket and the file. Forked children get neither.
class NamedFile {
 public:
  static constexpr std::size_t kLongestName = 107;

  /// Gets the file from a holder, or from `make` if there is none. `make` throws if it fails.
  /// Throws Error(SYSTEM_ERROR), also if no holder answers within `timeout`.
  NamedFile(const std::string& name, const std::function<File()>& make,
            std::chrono::milliseconds timeout);
  ~NamedFile();
  NamedFile(const NamedFile&) = delete;
  NamedFile& operator=(const NamedFile&) = delete;

  [[nodiscard]] const File& file() const { return file_->file(); }  // NOLINT(*-optional-access)

 private:
  using Deadline = std::chrono::steady_clock::time_point;

  bool try_to_found(const std::string& name, const std::function<File()>& make);
  bool try_to_join(const std::string& name, Deadline deadline);
  void answer(const File& listener) const noexcept;

  std::optional<UninheritedFile> file_;
  std::optional<UninheritedFile> listener_;
  UninheritedFile stop_;
  std::thread answerer_;
};

}  // namespace pinledger::os
