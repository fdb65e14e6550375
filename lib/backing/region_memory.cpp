#include "backing/region_memory.hpp"

#include <cerrno>

#include <pinledger/error.hpp>

#include "base/text.hpp"
#include "os/huge_pages.hpp"
#include "os/memory.hpp"
#include "os/memory_file.hpp"

namespace pinledger::backing {
namespace {

/// Empty if there is to be no file of hugetlb pages.
os::File hugetlb_file_for(const RegionMemory::Shape& shape) {
  if (shape.hugetlb == Hugetlb::never) return {};
  os::File file = os::make_hugetlb_file(os::kRegionFileName, shape.bytes);
  if (file || shape.hugetlb == Hugetlb::prefer) return file;
  const std::string cause = describe_errno(errno);
  throw Error(PINLEDGER_OUT_OF_MEMORY,
              concat("the node can't provide that much in hugetlb pages (", cause,
                     "). Raise vm.nr_hugepages, or set hugetlb=prefer"));
}

os::File file_to_share(const RegionMemory::Shape& shape) {
  os::File file = hugetlb_file_for(shape);
  if (!file) file = os::make_memory_file(os::kRegionFileName, shape.bytes);
  if (file) return file;
  const int error = errno;
  throw Error(PINLEDGER_SYSTEM_ERROR, concat("its file can't be made: ", describe_errno(error),
                                             error == EFBIG ? ". Raise ulimit -f" : ""));
}

}  // namespace

RegionMemory::RegionMemory(const Shape& shape, const os::System& system) {
  open_file(shape, system);
  if (file_ != nullptr) hugetlb_page_ = os::hugetlb_page_size(*file_).value_or(0);
  if (named_file_) require_same_shape(shape);

  const std::size_t huge_page = std::max(
      hugetlb_page_ > 0 ? hugetlb_page_ : os::huge_page_size(system.sysfs), os::kSlabAlignment);
  batch_bytes_ = std::max(512_MiB, 16 * huge_page);
  const std::size_t bytes = round_up(shape.bytes, std::max<std::size_t>(hugetlb_page_, 1));
  // A fork on another thread must not come between the mapping and the advice.
  const auto no_forks = os::delay_forks();
  const Range pages = os::map_guarded(
      round_up(bytes, os::page_size()),
      is_private_ ? os::Pages::huge_private : os::Pages::small_shared, huge_page, file_);
  if (shape.fork == Fork::hide) os::hide_from_children(pages);
  range_ = {pages.begin, bytes};
}

RegionMemory::~RegionMemory() { os::unmap_guarded(os::whole_pages(range_)); }

void RegionMemory::open_file(const Shape& shape, const os::System& system) {
  if (!shape.shared_name.empty()) {
    const auto make = [&] { return file_to_share(shape); };
    file_ = &named_file_.emplace(shape.shared_name, make, shape.join_timeout).file();
    return;
  }
  // Private huge pages are the quickest to make, but a fork would copy them.
  const bool may_be_private =
      shape.fork == Fork::hide && !os::why_no_private_huge_pages(system.sysfs);
  const os::File& file = own_file_
                             .emplace([&] {
                               os::File made = hugetlb_file_for(shape);
                               if (made || may_be_private) return made;
                               return os::make_memory_file(os::kRegionFileName, shape.bytes);
                             })
                             .file();
  // With no file, it is anonymous memory.
  if (file) file_ = &file;
  is_private_ = !file && may_be_private;
}

void RegionMemory::require_same_shape(const Shape& shape) const {
  const std::uint64_t bytes = file_->status().value_or(os::FileStatus{}).bytes;
  if (bytes != round_up(shape.bytes, std::max<std::size_t>(hugetlb_page_, 1))) {
    throw Error(PINLEDGER_INVALID_ARGUMENT,
                concat("its name stands for a region of ", bytes, " bytes, not ", shape.bytes));
  }
  if (shape.hugetlb == Hugetlb::require && hugetlb_page_ == 0) {
    throw Error(PINLEDGER_INVALID_ARGUMENT,
                "its name stands for a region that is not on hugetlb pages");
  }
}

std::size_t RegionMemory::bytes_in_memory() const {
  if (hugetlb_page_ > 0) return range_.bytes;
  return file_ != nullptr ? os::allocated_bytes(*file_) : 0;
}

std::string RegionMemory::shared_identity() const {
  const auto status = named_file_ ? file_->status() : std::nullopt;
  return status ? concat(status->id.device, " ", status->id.inode) : "";
}

void RegionMemory::fill(Range batch, os::Population how, const std::function<bool()>& is_cancelled,
                        const os::System& system) const {
  using enum os::Population::Method;
  how.method = is_private_ ? private_huge : shared_huge;
  if (hugetlb_page_ > 0) how.method = shared;
  how.hugetlb_page = hugetlb_page_;
  how.file = file_;
  how.file_offset = batch.begin - range_.begin;
  // Two that collapse the same page both fail, and a page that is pinned stays small for good.
  std::optional<os::FileTurn> turn;
  if (named_file_) {
    const auto too_late = os::Clock::now() + std::chrono::seconds(2);  // its holder may be stopped
    turn.emplace(*file_, Range{how.file_offset, batch.bytes},
                 [&] { return is_cancelled() || os::Clock::now() > too_late; });
  }
  os::populate(batch, how, system);
}

}  // namespace pinledger::backing
