#include "os/file.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

#include "base/text.hpp"

namespace pinledger::os {
namespace {

FileStatus summarize(const struct stat& status) {
  return {.id = {status.st_dev, status.st_ino},
          .bytes = static_cast<std::uint64_t>(status.st_size),
          .user = status.st_uid,
          .regular = S_ISREG(status.st_mode)};
}

bool may_grow_to(std::uint64_t bytes) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur) return true;
  errno = EFBIG;
  return false;
}

}  // namespace

File::~File() {
  const int error = errno;
  if (descriptor_ >= 0) ::close(descriptor_);
  errno = error;
}

File File::open(const std::string& path, int flags) {
  return File(::open(path.c_str(), flags | O_CLOEXEC, 0600));
}

File File::open_untrusted(const std::string& path) {
  // Merely opening a device can act on it, so look first. The second look closes the race.
  const auto named = status_of(path);
  if (!named) return {};
  if (named->regular) {
    File file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (!file) return {};
    if (const auto opened = file.status(); opened && opened->id == named->id) return file;
  }
  errno = EINVAL;
  return {};
}

std::optional<FileStatus> File::status() const {
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0) return std::nullopt;
  return summarize(status);
}

bool File::read_at(std::uint64_t offset, void* out, std::size_t bytes) const {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = ::pread(descriptor_, static_cast<char*>(out) + done, bytes - done,
                                  static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    done += static_cast<std::size_t>(count);
  }
  return true;
}

bool File::allocate(std::uint64_t bytes) const {
  if (!may_grow_to(bytes)) return false;
  errno = ::posix_fallocate(descriptor_, 0, static_cast<off_t>(bytes));
  return errno == 0;
}

bool File::resize(std::uint64_t bytes) const {
  return may_grow_to(bytes) && ::ftruncate(descriptor_, static_cast<off_t>(bytes)) == 0;
}

bool File::write_at(std::uint64_t offset, const void* data, std::size_t bytes) const {
  if (!may_grow_to(offset + bytes)) return false;
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = ::pwrite(descriptor_, static_cast<const char*>(data) + done, bytes - done,
                                   static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    done += static_cast<std::size_t>(count);
  }
  return true;
}

std::optional<FileStatus> status_of(const std::string& path) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0) return std::nullopt;
  return summarize(status);
}

bool remove_if_same(const std::string& path, FileId id) {
  const auto status = status_of(path);
  return status && status->id == id && ::unlink(path.c_str()) == 0;
}

std::optional<std::string> read_file(const std::string& path) {
  constexpr std::size_t kLargest = std::size_t{256} << 20U;
  const File file = File::open(path, O_RDONLY | O_NONBLOCK);
  if (!file) return std::nullopt;
  // Files in procfs report no size, so read until the end.
  std::string text(4096, '\0');
  std::size_t length = 0;
  while (true) {
    const ssize_t count = ::read(file.descriptor(), &text[length], text.size() - length);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return std::nullopt;
    if (count == 0) break;
    length += static_cast<std::size_t>(count);
    if (length >= kLargest) return std::nullopt;
    if (length == text.size()) text.resize(2 * length);
  }
  text.resize(length);
  return text;
}

std::optional<std::uint64_t> read_number(const std::string& path) {
  const auto text = read_file(path);
  return text ? parse_number(trimmed(*text)) : std::nullopt;
}

std::string absolute(const std::string& path) {
  std::string here(4096, '\0');
  if (path.starts_with('/') || ::getcwd(here.data(), here.size()) == nullptr) return path;
  return concat(here.c_str(), "/", path);
}

std::optional<std::string> read_link(const std::string& path) {
  std::string target(4096, '\0');
  const ssize_t length = ::readlink(path.c_str(), target.data(), target.size());
  if (length < 0) return std::nullopt;
  target.resize(static_cast<std::size_t>(length));
  return target;
}

std::optional<std::vector<std::string>> list_directory(const std::string& path) {
  const auto close = [](DIR* directory) { ::closedir(directory); };
  const std::unique_ptr<DIR, decltype(close)> directory(::opendir(path.c_str()), close);
  if (!directory) return std::nullopt;
  std::vector<std::string> names;
  while (const dirent* entry = ::readdir(directory.get())) {  // NOLINT(concurrency-mt-unsafe)
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

}  // namespace pinledger::os
