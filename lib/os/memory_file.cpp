#include "os/memory_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cerrno>
#include <thread>

#include "base/text.hpp"
#include "os/system.hpp"

namespace pinledger::os {
namespace {

File make_empty_file(std::string_view name, unsigned kind) {
  constexpr unsigned kNeverExecutable = 8;  // MFD_NOEXEC_SEAL, which Linux 6.3 can be set to demand
  const unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING | kind;
  const std::string text(name);
  File file(::memfd_create(text.c_str(), flags | kNeverExecutable));
  return file || errno != EINVAL ? std::move(file) : File(::memfd_create(text.c_str(), flags));
}

}  // namespace

bool is_memory_file_named(std::string_view path, std::string_view name) {
  return take_until(path, ':') == "/memfd" && take_word(path) == name;
}

File make_memory_file(std::string_view name, std::uint64_t bytes) {
  File file = make_empty_file(name, 0);
  return file && file.resize(bytes) ? std::move(file) : File();
}

File make_hugetlb_file(std::string_view name, std::uint64_t bytes) {
  File file = make_empty_file(name, MFD_HUGETLB);
  const auto page = file ? hugetlb_page_size(file) : std::nullopt;
  if (!page) return {};
  const std::size_t whole = round_up(bytes, *page);
  if (!file.resize(whole)) return {};
  // The first mapping sets the pages aside, and the file keeps them so.
  void* trial = ::mmap(nullptr, whole, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0);
  if (trial == MAP_FAILED) return {};
  ::munmap(trial, whole);
  return file;
}

std::optional<std::size_t> hugetlb_page_size(const File& file) noexcept {
  struct statfs system {};
  if (::fstatfs(file.descriptor(), &system) != 0 || system.f_type != HUGETLBFS_MAGIC) {
    return std::nullopt;
  }
  return static_cast<std::size_t>(system.f_bsize);
}

std::uint64_t allocated_bytes(const File& file) noexcept {
  struct stat status {};
  if (::fstat(file.descriptor(), &status) != 0) return 0;
  return static_cast<std::uint64_t>(status.st_blocks) * 512;
}

FileTurn::FileTurn(const File& file, Range part, const std::function<bool()>& gives_up)
    : file_(file), part_(part) {
  while (!lock(F_WRLCK) && (errno == EAGAIN || errno == EACCES) && !gives_up()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

FileTurn::~FileTurn() { static_cast<void>(lock(F_UNLCK)); }

bool FileTurn::lock(short type) const noexcept {
  // A POSIX lock, which belongs to the process.
  struct flock request {};
  request.l_type = type;
  request.l_whence = SEEK_SET;
  request.l_start = static_cast<off_t>(part_.begin);
  request.l_len = static_cast<off_t>(part_.bytes);
  return ::fcntl(file_.descriptor(), F_SETLK, &request) == 0;
}

SealAnswer seal_and_empty(const File& file) noexcept {
  // The kernel gives one error for both holders. It refuses at once for a mapping, and only after
  // a wait for a pin. A second try tells that wait from a thread that merely lost its CPU.
  constexpr std::chrono::milliseconds kLeastWaitForPins{100};
  for (int tries = 0; tries < 2; ++tries) {
    const Clock::time_point start = Clock::now();
    if (::fcntl(file.descriptor(), F_ADD_SEALS, F_SEAL_WRITE) == 0) {
      // A child that was started without our fork handler may still have the file open.
      static_cast<void>(file.resize(0));
      return SealAnswer::accepted;
    }
    if (errno != EBUSY) return SealAnswer::unknown;
    if (Clock::now() - start < kLeastWaitForPins) return SealAnswer::mapped;
  }
  return SealAnswer::pinned;
}

std::optional<std::uint64_t> descriptor_limit() noexcept {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return std::nullopt;
  return limit.rlim_cur;
}

}  // namespace pinledger::os
