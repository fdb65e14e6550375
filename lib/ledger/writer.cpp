#include "ledger/writer.hpp"

#include <fcntl.h>

#include <unistd.h>

#include <atomic>
#include <cerrno>

#include <boost/interprocess/mapped_region.hpp>

#include <pinledger/error.hpp>

#include "base/cleanup.hpp"
#include "base/text.hpp"
#include "ledger/encoding.hpp"
#include "os/file_lock.hpp"
#include "os/fork.hpp"
#include "os/memory.hpp"
#include "os/system.hpp"

namespace pinledger::ledger {
namespace {

namespace ipc = boost::interprocess;

/// Lets Boost map a file that is already open and locked.
struct Mappable {
  const os::File& file;

  [[nodiscard]] ipc::mapping_handle_t get_mapping_handle() const {
    return {.handle = file.descriptor(), .is_xsi = false};
  }
};

[[noreturn]] void fail(const std::string& folder, std::string_view reason) {
  throw Error(PINLEDGER_SYSTEM_ERROR,
              concat("can't make a ledger in ", in_quotes(folder), ": ", reason));
}

/// Allocates the file in full, since a write to a hole on a full tmpfs would raise SIGBUS.
bool fill(const os::File& file, const Header& header, const std::string& page) {
  if (!os::try_lock(file, kLivenessByte, os::Lock::shared)) return false;
  const std::string start =
      std::string(reinterpret_cast<const char*>(&header), sizeof header) + page;
  return file.allocate(header.file_bytes()) && file.write_at(0, start.data(), start.size());
}

/// Returns a locked file that has its name only once it is whole, so that a kill leaves nothing
/// that a reader would have to guess about.
os::File create_whole(const std::string& folder, const std::string& path, const Header& header,
                      const std::string& page) {
  if (const os::File unnamed = os::File::open(folder, O_TMPFILE | O_RDWR)) {
    if (!fill(unnamed, header, page)) fail(folder, describe_errno(errno));
    const std::string link = concat("/proc/self/fd/", unnamed.descriptor());
    if (::linkat(AT_FDCWD, link.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0) {
      // Opened again by name, since that is the name which maps will show.
      os::File named = os::File::open(path, O_RDWR | O_NOFOLLOW);
      if (named && os::try_lock(named, kLivenessByte, os::Lock::shared)) return named;
      ::unlink(path.c_str());
    }
  }
  // Not every file system has unnamed files.
  os::File file = os::File::open(path, O_CREAT | O_EXCL | O_RDWR);
  if (!file) fail(folder, describe_errno(errno));
  Cleanup remove([&] { ::unlink(path.c_str()); });
  if (!fill(file, header, page)) fail(folder, describe_errno(errno));
  remove.cancel();
  return file;
}

}  // namespace

Writer::Writer(const std::string& folder, const Books& first, const os::Procfs& procfs)
    : folder_(os::absolute(folder)), header_(new_header(FileKind::ledger, procfs)) {
  make_file(make_page(first));
}

Writer::~Writer() { os::remove_if_same(path_, id_); }

void Writer::make_file(const std::string& first_page) {
  std::string path = concat(folder_, "/", new_file_name(FileKind::ledger));

  // A child that got the descriptor or the mapping would keep the ledger alive after our death.
  const auto no_forks = os::delay_forks();
  const os::File file = create_whole(folder_, path, header_, first_page);
  Cleanup remove([&] { ::unlink(path.c_str()); });
  try {
    region_ = std::make_unique<ipc::mapped_region>(Mappable{file}, ipc::read_write, 0,
                                                   header_.file_bytes());
  } catch (const ipc::interprocess_exception& error) {
    fail(folder_, error.what());
  }
  os::hide_from_children({address_of(region_->get_address()), region_->get_size()});
  remove.cancel();
  id_ = file.status().value_or(os::FileStatus{}).id;
  path_ = std::move(path);
}

void Writer::write(const Books& books) {
  const std::string page = make_page(books);

  // systemd and job schedulers clear /dev/shm under running programs. Other errors, as after a
  // change of user, leave the mapping good.
  const auto status = os::status_of(path_);
  const bool is_gone = status ? status->id != id_ : errno == ENOENT;
  if (status && !is_gone && status->bytes != header_.file_bytes()) {
    region_.reset();  // a write past its end would raise SIGBUS
    os::remove_if_same(path_, id_);
  }
  if (is_gone || !region_) {
    try {
      return make_file(page);
    } catch (const Error&) {
      // After a chroot the old file is still read from outside. The next write has another try.
      if (!region_) return;
    }
  }

  auto* base = static_cast<char*>(region_->get_address());
  std::uint64_t& sequence = reinterpret_cast<Header*>(base)->sequence;
  const std::uint64_t next = sequence + 1;
  // The layout is ours, not the file's: another process may have written over the header.
  page.copy(base + header_.page_offset(next), page.size());
  std::atomic_ref(sequence).store(next, std::memory_order_release);
}

}  // namespace pinledger::ledger
