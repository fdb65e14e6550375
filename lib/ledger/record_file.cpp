#include "ledger/record_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "base/cleanup.hpp"
#include "base/text.hpp"
#include "ledger/encoding.hpp"
#include "os/file_lock.hpp"
#include "pinledger/error.hpp"

namespace pinledger::ledger {
namespace {

std::string path_in(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    throw Error(PINLEDGER_SYSTEM_ERROR, concat("can't make the folder ", in_quotes(folder),
                                               " for the record: ", error.message()));
  }
  return os::absolute(concat(folder, "/", new_file_name(FileKind::record)));
}

[[noreturn]] void fail(const std::string& path) {
  const std::string reason = describe_errno(errno);
  throw Error(PINLEDGER_SYSTEM_ERROR,
              concat("can't write the record ", in_quotes(path), ": ", reason));
}

}  // namespace

RecordFile::RecordFile(const std::string& folder, const Books& first, const os::Procfs& procfs)
    : path_(path_in(folder)),
      file_(path_, O_CREAT | O_EXCL | O_RDWR),
      header_(new_header(FileKind::record, procfs)) {
  const os::File& file = file_.file();
  if (!file) fail(path_);
  Cleanup remove([&] { ::unlink(path_.c_str()); });
  // Without the lock, as on some network file systems, the process will only seem to have ended.
  os::try_lock(file, kLivenessByte, os::Lock::shared);
  write(first);
  remove.cancel();
}

void RecordFile::write(const Books& books) {
  const std::string page = make_page(books);
  Header next = header_;
  ++next.sequence;
  if (!file_.file().write_at(next.page_offset(next.sequence), page.data(), page.size()) ||
      !file_.file().write_at(0, &next, sizeof next)) {
    fail(path_);
  }
  header_ = next;
}

}  // namespace pinledger::ledger
