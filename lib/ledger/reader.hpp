#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ledger/books.hpp"
#include "ledger/encoding.hpp"
#include "ledger/layout.hpp"

namespace pinledger::ledger {

/// Why a file gave no books.
enum class Refusal {
  gone,        ///< no such file
  dead,        ///< a ledger whose writer has ended
  unreadable,  ///< no permission, or no answer about its lock
  not_a_file,  ///< a link, a FIFO, a device or a folder
  malformed,
  newer_version,
};

/// A file that claims to be a ledger or a record. It is copied with pread, so truncation can't
/// raise SIGBUS, and nothing in it is taken on trust. No call waits for the writer.
class Reader {
 public:
  /// A Reader only for a known version, and for a ledger only while its writer lives.
  static std::variant<Reader, Refusal> open(const std::string& path,
                                            FileKind kind = FileKind::ledger);

  /// The latest books. Absent if they are malformed.
  [[nodiscard]] std::optional<Books> read(Detail detail = Detail::with_sites) const;
  [[nodiscard]] bool writer_lives() const;

  [[nodiscard]] const Header& header() const { return header_; }
  [[nodiscard]] const os::FileStatus& status() const { return status_; }

 private:
  Reader(os::File file, os::FileStatus status, Header header)
      : file_(std::move(file)), status_(status), header_(header) {}

  os::File file_;
  os::FileStatus status_;
  Header header_;
};

/// The paths in `folder` that are named like that kind. Absent if it can't be listed.
std::optional<std::vector<std::string>> list_files(const std::string& folder,
                                                   FileKind kind = FileKind::ledger);

/// Removes the file if, and only if, it is a dead ledger.
bool remove_if_dead(const std::string& path);
void remove_dead_ledgers(const std::string& folder);

}  // namespace pinledger::ledger
