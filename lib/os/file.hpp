#pragma once

#include <sys/types.h>

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace pinledger::os {

/// Identifies a file, or an anonymous shared mapping, on the whole node.
struct FileId {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  auto operator<=>(const FileId&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct FileStatus {
  FileId id;
  std::uint64_t bytes = 0;
  uid_t user = 0;
  bool regular = false;
};

/// Owns a file descriptor. A call that fails leaves the cause in errno.
class File {
 public:
  File() = default;
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  /// Always closes on exec. A new file has mode 0600.
  static File open(const std::string& path, int flags);

  /// Opens for reading what any user may have put there. Links, FIFOs and devices are refused.
  static File open_untrusted(const std::string& path);

  explicit operator bool() const { return descriptor_ >= 0; }
  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] std::optional<FileStatus> status() const;

  /// False unless all the bytes were there.
  [[nodiscard]] bool read_at(std::uint64_t offset, void* out, std::size_t bytes) const;

  // Past the limit of `ulimit -f`, these fail with EFBIG, where the kernel would kill the process.
  [[nodiscard]] bool write_at(std::uint64_t offset, const void* data, std::size_t bytes) const;
  /// Gives storage to the first `bytes`.
  [[nodiscard]] bool allocate(std::uint64_t bytes) const;
  [[nodiscard]] bool resize(std::uint64_t bytes) const;

  /// Lets go of the descriptor without closing it.
  void forget() noexcept { descriptor_ = -1; }

 private:
  int descriptor_ = -1;
};

/// Of the name itself, not of what a link points to.
std::optional<FileStatus> status_of(const std::string& path);

/// Removes `path` if it still names that file.
bool remove_if_same(const std::string& path, FileId id);

/// Absent if it can't be read, or is larger than 256 MiB.
std::optional<std::string> read_file(const std::string& path);

/// A file that holds one number.
std::optional<std::uint64_t> read_number(const std::string& path);

inline std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

/// For a path that must keep its meaning when the program changes directory.
std::string absolute(const std::string& path);

std::optional<std::string> read_link(const std::string& path);

std::optional<std::vector<std::string>> list_directory(const std::string& path);

}  // namespace pinledger::os
