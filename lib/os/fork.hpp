// What fork() does to the library. No lock of a pool is taken around a fork: a child never touches
// its parent's state, and makes its own.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>

#include "base/process_local.hpp"
#include "os/file.hpp"

namespace pinledger::os {

/// Tells whether a child may have copied what was mapped after this was made.
class ForkWatch {
 public:
  ForkWatch() noexcept;
  [[nodiscard]] bool saw_fork() const noexcept;

 private:
  std::uint64_t forks_finished_;
};

/// No fork starts while this lock is held. For short steps only, never for a driver call.
std::unique_lock<std::mutex> delay_forks();

/// An open file that forked children close at once, so that they keep neither its locks nor its
/// memory.
class UninheritedFile {
 public:
  UninheritedFile(const std::string& path, int flags);
  /// No fork starts while `open` runs.
  explicit UninheritedFile(const std::function<File()>& open);
  ~UninheritedFile();
  UninheritedFile(const UninheritedFile&) = delete;
  UninheritedFile& operator=(const UninheritedFile&) = delete;

  [[nodiscard]] const File& file() const { return file_; }

  /// False if the program has closed the descriptor, whose number may now name a file of its own.
  /// That is then never closed here.
  [[nodiscard]] bool is_intact() const noexcept;

 private:
  friend void close_uninherited_files();
  void close() noexcept;

  File file_;
  FileId id_;
  UninheritedFile* next_ = nullptr;
};

}  // namespace pinledger::os
