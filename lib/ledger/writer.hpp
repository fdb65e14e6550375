#pragma once

#include <memory>
#include <string>

#include "ledger/books.hpp"
#include "ledger/layout.hpp"
#include "os/procfs.hpp"

namespace boost::interprocess {
class mapped_region;  // NOLINT(readability-identifier-naming)
}

namespace pinledger::ledger {

/// One pool's ledger file. It keeps no descriptor: the mapping holds the lock that shows it alive,
/// and forked children get neither. Not thread-safe.
class Writer {
 public:
  /// Throws Error(SYSTEM_ERROR), naming the cause.
  Writer(const std::string& folder, const Books& first, const os::Procfs& procfs);
  ~Writer();
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  /// Never waits for a reader. If the file has been removed or resized, it tries to make another.
  void write(const Books& books);

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  /// Throws as the constructor does, with nothing changed.
  void make_file(const std::string& first_page);

  std::string folder_;
  Header header_;
  std::string path_;
  os::FileId id_;
  std::unique_ptr<boost::interprocess::mapped_region> region_;  // null once it is not safe to write
};

}  // namespace pinledger::ledger
