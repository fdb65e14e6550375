#include "os/populate.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <mutex>
#include <thread>
#include <vector>

#include <pinledger/error.hpp>

#include "base/text.hpp"
#include "os/cpus.hpp"
#include "os/huge_pages.hpp"
#include "os/memory.hpp"
#include "os/numa.hpp"
#include "os/procfs.hpp"
#include "os/worker.hpp"

namespace pinledger::os {
namespace {

using Method = Population::Method;

// MADV_POPULATE_READ and MADV_POPULATE_WRITE, which older headers lack.
constexpr int kPopulateRead = 22;
constexpr int kPopulateWrite = 23;
constexpr std::size_t kMostThreads = 16;

/// Decides, while several threads ask for huge pages, when to stop asking.
class HugePageWatch {
 public:
  HugePageWatch(HugePageEffort& effort, const System& system)
      : effort_(effort),
        system_(system),
        compactions_(count_compactions()),
        deadline_(system.now() + effort.allowance) {}

  [[nodiscard]] bool goes_on() const { return !given_up_; }
  [[nodiscard]] bool came_to_nothing() const { return given_up_ && made_ == 0; }

  void note(std::size_t page_bytes, bool made) noexcept {
    // What cuMemHostAlloc takes on a fast machine.
    constexpr std::chrono::microseconds kDriversTimePerMiB{400};
    constexpr std::size_t kFewRefusals = 3;
    const std::lock_guard lock(mutex_);
    made_ += made ? 1 : 0;
    refused_ += made ? 0 : 1;
    if (refused_ > made_ + kFewRefusals) given_up_ = true;
    if (made) deadline_ += kDriversTimePerMiB * static_cast<std::int64_t>(page_bytes >> 20U);
    const Clock::time_point now = system_.now();
    if (given_up_ || now <= deadline_) return;
    // A busy CPU, or a host that must first give the page to its virtual machine, would slow small
    // pages just as much.
    if (compactions_ && count_compactions() == compactions_) {
      deadline_ = now + HugePageEffort::kFullAllowance;
    } else {
      given_up_ = true;
    }
  }

  /// Once the threads have ended.
  void finish() {
    if (refused_ > made_) given_up_ = true;
    effort_.given_up = given_up_;
    effort_.allowance = std::min<std::chrono::nanoseconds>(deadline_ - system_.now(),
                                                           HugePageEffort::kFullAllowance);
  }

 private:
  [[nodiscard]] std::optional<std::uint64_t> count_compactions() const noexcept try {
    return find_figure(Procfs(system_.procfs).read("vmstat").value_or(""), "compact_stall");
  } catch (const std::bad_alloc&) {
    return std::nullopt;
  }

  HugePageEffort& effort_;
  const System& system_;
  const std::optional<std::uint64_t> compactions_;
  std::mutex mutex_;
  Clock::time_point deadline_;
  std::size_t refused_ = 0;
  std::atomic<std::size_t> made_{0};
  std::atomic<bool> given_up_{false};
};

/// Threads take the range piece by piece. No two work within one huge page, since each would make a
/// whole one.
class Populator {
 public:
  Populator(Range range, const Population& how, HugePageEffort& effort, const System& system)
      : range_(range),
        how_(how),
        needs_huge_pages_(effort.needs_some),
        huge_page_(how.hugetlb_page > 0 ? how.hugetlb_page : huge_page_size(system.sysfs)),
        piece_(std::max(range.bytes >= huge_page_ ? huge_page_ : 0, kSlabAlignment)),
        pieces_((round_up(range.end(), piece_) - round_down(range.begin, piece_)) / piece_) {
    if (how.method == Method::private_huge || how.method == Method::shared_huge) {
      watch_.emplace(effort, system);
    }
  }

  /// A thread takes about as long to start as a huge page takes to clear.
  [[nodiscard]] std::size_t useful_threads() const {
    return std::min(range_.bytes / std::max(piece_, 2 * kSlabAlignment), kMostThreads);
  }

  void run(std::size_t threads) noexcept {
    if (how_.method == Method::shared_huge) seed();
    std::vector<std::jthread> helpers;
    try {
      const SignalsBlocked blocked;
      while (helpers.size() + 1 < threads) helpers.emplace_back([this] { work(); });
    } catch (const std::exception&) {
      // With fewer helpers it only takes longer.
    }
    work();
  }

  void finish() {
    if (watch_) watch_->finish();
    if (error_ == 0 && !lacks_huge_pages()) return;
    throw Error(PINLEDGER_OUT_OF_MEMORY,
                concat("the kernel would not provide ", format_bytes(range_.bytes), ": ",
                       error_ != 0 ? describe_errno(error_) : "it has no huge page"));
  }

 private:
  [[nodiscard]] bool lacks_huge_pages() const {
    return needs_huge_pages_ && watch_ && watch_->came_to_nothing();
  }

  /// A collapse needs one small page to start from, and puts the huge page on that one's NUMA node.
  /// Each collapse first waits for every CPU that has lately made a small page, so make them all
  /// beforehand. One that is made through the file needn't be unmapped on every CPU either.
  void seed() const noexcept {
    for (Address at = round_up(range_.begin, huge_page_); at + huge_page_ <= range_.end();
         at += huge_page_) {
      const auto offset = static_cast<off_t>(how_.file_offset + (at - range_.begin));
      if (how_.file == nullptr || ::fallocate(how_.file->descriptor(), 0, offset, 1) != 0) {
        ::madvise(pointer_to(at), page_size(), kPopulateWrite);
      }
    }
  }

  void work() noexcept {
    while (error_ == 0 && !lacks_huge_pages()) {
      const std::size_t taken = ++taken_;
      if (taken > pieces_) return;
      // From the end, since a last piece of small pages takes longest.
      const Address at = round_up(range_.end(), piece_) - taken * piece_;
      const Range piece{std::max(at, range_.begin), range_.overlap({at, piece_})};
      if (watch_ && watch_->goes_on() && piece.bytes >= huge_page_) make_huge(piece);
      if (const int error = make_the_rest(piece)) error_ = error;
    }
  }

  void make_huge(Range piece) noexcept {
    if (!watch_) return;
    if (how_.method == Method::shared_huge) {
      const auto collapses = [&] {
        return ::madvise(piece.pointer(), piece.bytes, kCollapseAdvice) == 0;
      };
      watch_->note(piece.bytes, collapses() || (errno == EAGAIN && collapses()));
      return;
    }
    // Faults scale across threads, and the advice, which takes the process's memory lock, does not.
    *static_cast<volatile char*>(piece.pointer()) = 0;
    watch_->note(piece.bytes, true);
    if (!watch_->goes_on()) ::madvise(range_.pointer(), range_.bytes, MADV_NOHUGEPAGE);
  }

  /// Returns errno, or 0.
  [[nodiscard]] int make_the_rest(Range piece) const noexcept {
    if (how_.method == Method::as_if_read || how_.method == Method::as_if_written) {
      const int advice = how_.method == Method::as_if_read ? kPopulateRead : kPopulateWrite;
      return ::madvise(piece.pointer(), piece.bytes, advice) != 0 && errno == ENOMEM ? ENOMEM : 0;
    }
    while (::madvise(piece.pointer(), piece.bytes, kPopulateWrite) != 0) {
      if (errno == ENOMEM || errno == EFAULT) return errno;
      if (errno == EINTR) continue;
      // Kernels before 5.14 lack the advice. To read shared memory is enough to make it.
      for (Address page = piece.begin; page < piece.end(); page += page_size()) {
        auto* byte = static_cast<volatile char*>(pointer_to(page));
        if (how_.method == Method::private_huge) *byte = 0;
        static_cast<void>(*byte);
      }
      break;
    }
    return 0;
  }

  const Range range_;
  const Population& how_;
  const bool needs_huge_pages_;
  const std::size_t huge_page_;
  const std::size_t piece_;
  const std::size_t pieces_;
  std::optional<HugePageWatch> watch_;
  std::atomic<std::size_t> taken_{0};
  std::atomic<int> error_{0};
};

}  // namespace

void populate(Range range, const Population& how, const System& system) {
  HugePageEffort own_effort;
  Populator populator(range, how, how.effort != nullptr ? *how.effort : own_effort, system);
  const std::size_t useful = populator.useful_threads();
  const std::size_t cpus = useful > 1 ? usable_cpus(system) : 1;
  const std::size_t allowed = std::min(useful, how.spares_cpus ? cpus - cpus / 4 : cpus);
  // Unless a policy says otherwise, a page goes to the node of the CPU that makes it. Threads
  // inherit their maker's policy.
  if (how.numa_node || !thread_has_numa_policy()) {
    run_on_numa_node(how.numa_node ? *how.numa_node : numa_node_of_thread(), system,
                     [&] { populator.run(std::min(allowed, cpus_in_affinity())); });
  } else {
    populator.run(allowed);
  }
  populator.finish();
}

}  // namespace pinledger::os
