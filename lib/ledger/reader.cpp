#include "ledger/reader.hpp"

#include <cerrno>

#include "base/text.hpp"
#include "ledger/encoding.hpp"
#include "os/file_lock.hpp"

namespace pinledger::ledger {
namespace {

/// What makes `file` other than a record or a living ledger, of any version.
std::optional<Refusal> check_header(const os::File& file, FileKind kind, Header& header) {
  if (!file) {
    if (errno == ENOENT) return Refusal::gone;
    return errno == EINVAL || errno == ELOOP ? Refusal::not_a_file : Refusal::unreadable;
  }
  if (!file.read_at(0, &header, sizeof header) || header.magic != magic_of(kind)) {
    return Refusal::malformed;
  }
  if (kind == FileKind::record) return std::nullopt;
  // The writer locks before it writes the magic, and we look in the other order.
  const auto lock = os::find_lock(file, kLivenessByte);
  if (!lock) return Refusal::unreadable;
  if (lock->bytes == 0) return Refusal::dead;
  return std::nullopt;
}

}  // namespace

std::variant<Reader, Refusal> Reader::open(const std::string& path, FileKind kind) {
  Header header;
  os::File file = os::File::open_untrusted(path);
  if (const auto refusal = check_header(file, kind, header)) return *refusal;
  if (header.version > kFormatVersion) return Refusal::newer_version;
  const auto status = file.status();
  if (!status || header.version == 0 || header.page_bytes < sizeof(PageHeading) ||
      header.page_bytes > kLargestPage ||
      (kind == FileKind::ledger && status->bytes != header.file_bytes())) {
    return Refusal::malformed;
  }
  return Reader(std::move(file), *status, header);
}

bool Reader::writer_lives() const {
  return os::find_lock(file_, kLivenessByte).value_or(Range{}).bytes > 0;
}

std::optional<Books> Reader::read(Detail detail) const {
  constexpr int kMostTries = 100;
  std::optional<std::uint64_t> tried;
  for (int tries = 0; tries < kMostTries; ++tries) {
    Header now;
    // A page is torn only if the writer has moved on. If it has not, the page is simply bad.
    if (!file_.read_at(0, &now, sizeof now) || now.sequence == tried) break;
    tried = now.sequence;
    const std::uint64_t offset = header_.page_offset(now.sequence);
    PageHeading heading;
    if (!file_.read_at(offset, &heading, sizeof heading) ||
        heading.bytes > header_.page_bytes - sizeof heading) {
      continue;
    }
    std::string bytes(heading.bytes, '\0');
    if (file_.read_at(offset + sizeof heading, bytes.data(), bytes.size()) &&
        checksum(bytes) == heading.checksum) {
      return decode(bytes, detail);
    }
  }
  return std::nullopt;
}

std::optional<std::vector<std::string>> list_files(const std::string& folder, FileKind kind) {
  auto names = os::list_directory(folder);
  if (!names) return std::nullopt;
  std::erase_if(*names,
                [&](const std::string& name) { return !name.starts_with(prefix_of(kind)); });
  std::sort(names->begin(), names->end());
  for (std::string& name : *names) name = concat(folder, "/", name);
  return names;
}

bool remove_if_dead(const std::string& path) {
  Header header;
  const os::File file = os::File::open_untrusted(path);
  if (check_header(file, FileKind::ledger, header) != Refusal::dead) return false;
  const auto status = file.status();
  return status && os::remove_if_same(path, status->id);
}

void remove_dead_ledgers(const std::string& folder) {
  for (const auto& path : list_files(folder).value_or(std::vector<std::string>{})) {
    remove_if_dead(path);
  }
}

}  // namespace pinledger::ledger
