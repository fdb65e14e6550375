// A ledger file: a header, then two pages of books. The writer fills the page that is not current
// and then switches, so that it can be stopped or killed anywhere and still leave one whole.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/range.hpp"
#include "os/procfs.hpp"

namespace pinledger::ledger {

/// A ledger ends with its process. A record has a history too, and stays.
enum class FileKind { ledger, record };

using Magic = std::array<char, 8>;

constexpr std::string_view prefix_of(FileKind kind) {
  return kind == FileKind::ledger ? "pinledger." : "pinledger-record.";
}
constexpr Magic magic_of(FileKind kind) {
  return kind == FileKind::ledger ? Magic{'P', 'I', 'N', 'L', 'E', 'D', 'G', 'R'}
                                  : Magic{'P', 'I', 'N', 'R', 'E', 'C', 'R', 'D'};
}

inline constexpr std::uint32_t kFormatVersion = 1;
inline constexpr std::uint64_t kLargestPage = std::uint64_t{4} << 20U;

/// The writer holds a shared lock on this byte for as long as it lives. In every version of the
/// format, the magic and a lock that is gone mark a dead ledger.
inline constexpr Range kLivenessByte{0, 1};

struct Header {
  Magic magic{};
  std::uint32_t version = kFormatVersion;
  std::int32_t pid = 0;             ///< a claim, in the writer's PID namespace
  std::uint64_t pid_namespace = 0;  ///< its inode, or 0
  std::uint64_t page_bytes = 0;
  std::uint64_t sequence = 0;  ///< the current page is sequence % 2
  std::array<std::uint64_t, 3> unused{};

  [[nodiscard]] std::uint64_t page_offset(std::uint64_t of_sequence) const {
    return sizeof(Header) + of_sequence % 2 * page_bytes;
  }
  [[nodiscard]] std::uint64_t file_bytes() const { return sizeof(Header) + 2 * page_bytes; }
};

/// Starts a page; the encoded books follow.
struct PageHeading {
  std::uint32_t bytes = 0;
  std::uint32_t checksum = 0;
};

/// The thread that publishes a process's pools. Any user can see its name, and so that it has some.
inline constexpr const char* kPublisherThread = "pinledger-books";

/// PINLEDGER_DIR, or /dev/shm.
std::string directory();

/// Holds a number in hexadecimal, with which `pinledger run` has the names of its records end.
inline constexpr const char* kRunVariable = "PINLEDGER_WATCH_RUN";
/// A value for it that no other run has.
std::string new_run_id();

/// For a new file of this process's.
std::string new_file_name(FileKind kind);

}  // namespace pinledger::ledger
