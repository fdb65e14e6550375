#include "api/region.hpp"

#include <pthread.h>
#include <unistd.h>

#include "api/option_values.hpp"
#include "backing/region_pin.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "ledger/layout.hpp"
#include "os/worker.hpp"
#include "slabs/stable_hash.hpp"

namespace pinledger::detail {
namespace {

/// Containers can share the socket namespace and a user's number, yet be strangers. Each has a
/// ledger folder of its own, so that folder's identity is part of the name.
std::string name_on_the_node(const std::string& name) {
  const os::FileId folder = os::status_of(ledger::directory() + "/.").value_or(os::FileStatus{}).id;
  const std::string scope = concat(::geteuid(), " ", folder.device, " ", folder.inode);
  return concat("pinledger-region/", format_hex(slabs::stable_hash(scope, 64)), "/", name);
}

}  // namespace

RegionCore::RegionCore(Core& pool, std::size_t bytes, std::uint32_t tag, std::string_view options)
    : pool_(pool.shared_from_this()), bytes_(bytes) {
  const RegionOptions parsed = parse_region_options(options, pool.system());
  const heap::Stamp stamp = pool.prepare_for_region(bytes, tag);
  memory_ = map(parsed);
  if (!parsed.in_background) {
    pin(parsed.stride, stamp);
    wait(std::nullopt);
    return;
  }
  const os::SignalsBlocked blocked;
  pinner_ = std::thread([this, stride = parsed.stride, stamp] {
    ::pthread_setname_np(::pthread_self(), "pinledger-pin");
    pin(stride, stamp);
  });
}

RegionCore::~RegionCore() {
  cancel();
  if (pinner_.joinable()) pinner_.join();
  if (data_ == nullptr) return;
  try {
    driver::refuse_if_exiting();
    pool_->unpin(data_, ticket_);
  } catch (const std::exception& error) {
    if (!os::exiting()) warn(concat("a region stays pinned: ", error.what()));
    // To unmap pinned pages would free nothing, and would let others take the addresses.
    std::ignore = memory_.release();
  }
}

std::unique_ptr<backing::RegionMemory> RegionCore::map(const RegionOptions& options) const try {
  const Settings& settings = pool_->settings();
  // Even with no patience, a holder needs a moment to answer.
  const std::chrono::milliseconds least_timeout = std::chrono::seconds(1);
  return std::make_unique<backing::RegionMemory>(
      backing::RegionMemory::Shape{
          .bytes = bytes_,
          .shared_name = options.name.empty() ? "" : name_on_the_node(options.name),
          .hugetlb = options.hugetlb,
          .fork = settings.fork,
          .join_timeout = std::clamp(settings.wait_timeout, least_timeout, kLongestTime)},
      pool_->system());
} catch (const Error& error) {
  const std::string which = options.name.empty() ? "a region" : "region " + in_quotes(options.name);
  throw Error(error.status(), concat("pool ", in_quotes(pool_->settings().name), " can't make ",
                                     which, " of ", format_bytes(bytes_), ": ", error.what()));
}

void RegionCore::pin(std::size_t stride, heap::Stamp stamp) noexcept {
  pinner_id_ = std::this_thread::get_id();
  try {
    ticket_ = pool_->pin_region({*memory_, stride, [this] { return cancelled_.load(); }, progress_},
                                stamp);
    data_ = memory_->range().pointer();
  } catch (...) {
    failure_ = std::current_exception();
    memory_.reset();
  }
  const std::lock_guard lock(mutex_);
  pin_has_ended_ = true;
  pin_ended_.notify_all();
}

void RegionCore::wait(std::optional<std::chrono::milliseconds> timeout) {
  if (inherited()) {
    throw Error(PINLEDGER_FORKED, "the region belongs to the parent of this forked process");
  }
  std::unique_lock lock(mutex_);
  if (!pin_ended_.wait_for(lock, std::min(timeout.value_or(kLongestTime), kLongestTime),
                           [this] { return pin_has_ended_; })) {
    throw Error(PINLEDGER_WOULD_WAIT, "the region is still being pinned");
  }
  if (failure_) std::rethrow_exception(failure_);
}

void RegionCore::cancel() noexcept {
  if (inherited()) return;
  cancelled_ = true;
  // The pressure callback runs on that thread, and may call this.
  if (std::this_thread::get_id() == pinner_id_) return;
  std::unique_lock lock(mutex_);
  pin_ended_.wait(lock, [this] { return pin_has_ended_; });
}

}  // namespace pinledger::detail
