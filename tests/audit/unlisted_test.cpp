// Slabs that a survey knows only by their totals.
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <list>

#include "audit/finding.hpp"
#include "base/text.hpp"
#include "ledger/writer.hpp"
#include "os/memory.hpp"
#include "pinledger/units.hpp"
#include "support/temp_dir.hpp"

namespace pinledger::audit {
namespace {

using State = ledger::SlabRow::State;

constexpr std::uint64_t kSlab = 4_MiB;
constexpr std::uint64_t kListed = ledger::kMostSlabs * kSlab;
constexpr std::uint64_t kPins = 1024_GiB;

/// A node on which this process uses CUDA, and maps what the test says.
class UnlistedSlabs : public testing::Test {
 protected:
  UnlistedSlabs() {
    map(maps_, "/dev/nvidia-uvm", 4_KiB);
    map(childs_maps_, "/dev/nvidiactl", 4_KiB);
    procfs_.link(concat(::getpid(), "/root"), "/");
    procfs_.write("vmstat", concat("nr_foll_pin_acquired ", kPins / os::page_size(),
                                   "\nnr_foll_pin_released 0\n"));
  }

  ledger::SlabRow map(std::string& maps, const std::string& path, std::uint64_t bytes = kSlab,
                      std::optional<std::uint64_t> inode = {}) {
    ++count_;
    const Range range{count_ * kSlab, bytes};
    const std::string line = concat(format_hex(range.begin), "-", format_hex(range.end()),
                                    " rw-s 0 00:01 ", inode.value_or(count_), " ", path, "\n");
    maps += line;
    return {.serial = count_, .range = range, .file = os::parse_mappings(line).at(0).file};
  }

  void add_slabs(std::size_t count, Backing backing, State state = State::reserved) {
    for (; count > 0; --count) {
      ledger::SlabRow slab = map(state == State::kept_by_child ? childs_maps_ : maps_,
                                 backing == Backing::vmm ? "/dev/nvidiactl" : kHostMemory);
      slab.backing = backing;
      slab.state = state;
      slab.borrowed = backing == Backing::registered ? 1 : 0;
      books_.slabs.push_back(slab);
      if (state != State::reserved) {
        books_.stats.unreleased_bytes += kSlab;
        continue;
      }
      books_.stats.free_bytes = books_.stats.reserved_bytes += kSlab;
      books_.pool.reserved_by_backing.at(static_cast<std::size_t>(backing)) += kSlab;
    }
  }

  void publish_pool() {
    writers_.emplace_back(folder_.path(), std::exchange(books_, {}), os::Procfs("/proc"));
    const std::string& path = writers_.back().path();
    map(maps_, path, 4_KiB, os::status_of(path).value().id.inode);
  }

  const Process& look() {
    const std::string self = concat(::getpid());
    const std::string child = concat(::getpid() + 1);
    procfs_.write(self + "/maps", maps_);
    procfs_.write(child + "/maps", childs_maps_);
    procfs_.write(child + "/status", "PPid:\t" + self + "\n");
    survey_ = take_survey({.procfs = procfs_.path()}, {.ledger_folder = folder_.path()});
    return survey_.processes.at(0);
  }

  static constexpr const char* kHostMemory = "/dev/zero (deleted)";

  test::TempDir procfs_;
  test::TempDir folder_;
  std::string maps_;
  std::string childs_maps_;
  std::uint64_t count_ = 0;
  ledger::Books books_;
  std::list<ledger::Writer> writers_;
  Survey survey_;
};

TEST_F(UnlistedSlabs, AreNotUntrackedAndCountOnce) {
  add_slabs(ledger::kMostSlabs + 50, Backing::host_alloc);
  add_slabs(50, Backing::vmm);
  publish_pool();
  map(maps_, kHostMemory);
  EXPECT_EQ(look().untracked_bytes(), kSlab);
  EXPECT_EQ(survey_.pins.value().untracked, kSlab);
  EXPECT_EQ(survey_.node.pinned, kListed + 101 * kSlab);
}

TEST_F(UnlistedSlabs, OfPoolsPastTheLimitAreNotUntrackedEither) {
  constexpr std::size_t kPools = kMostLedgersPerProcess + 2;
  for (std::size_t pool = 0; pool < kPools; ++pool) {
    add_slabs(1, Backing::host_alloc);
    add_slabs(1, Backing::host_alloc, State::kept_by_child);
    publish_pool();
  }
  const Process& process = look();
  EXPECT_EQ(process.untracked_bytes(), 0);
  EXPECT_EQ(process.unreleased_bytes(), kPools * kSlab);
  EXPECT_EQ(survey_.pins.value().pools, kPools * kSlab);
  EXPECT_EQ(survey_.node.pinned, 2 * kPools * kSlab);
}

TEST_F(UnlistedSlabs, LeaveUntrackedAbsentIfTheyMayBeAmongItsMappings) {
  add_slabs(ledger::kMostSlabs + 50, Backing::registered);
  publish_pool();
  EXPECT_EQ(look().untracked_bytes(), std::nullopt);
  EXPECT_EQ(survey_.node.pinned, kListed + 50 * kSlab);
}

TEST_F(UnlistedSlabs, ThatArePrivateRangesStillCountAsPinned) {
  add_slabs(ledger::kMostSlabs + 50, Backing::registered);
  for (ledger::SlabRow& slab : books_.slabs) slab.file = {};
  maps_.resize(maps_.find('\n') + 1);
  publish_pool();
  EXPECT_EQ(look().untracked_bytes(), 0);
  EXPECT_EQ(survey_.node.pinned, kListed + 50 * kSlab);
}

TEST_F(UnlistedSlabs, OfALedgerThatCantBeReadLeaveUntrackedAbsent) {
  add_slabs(50, Backing::host_alloc);
  map(maps_, folder_.path("pinledger.1.removed (deleted)"), 4_KiB);
  EXPECT_EQ(look().untracked_bytes(), std::nullopt);
}

TEST_F(UnlistedSlabs, OfADamagedLedgerLeaveUntrackedAbsent) {
  add_slabs(50, Backing::host_alloc);
  publish_pool();
  ASSERT_EQ(look().untracked_bytes(), 0);
  std::ofstream(writers_.back().path(), std::ios::in | std::ios::out) << "garbage!";
  EXPECT_EQ(look().untracked_bytes(), std::nullopt);
}

TEST_F(UnlistedSlabs, OfALedgerThatCantBeReadAreNeitherReleasedNorNobodys) {
  map(maps_, folder_.path("pinledger.1.removed (deleted)"), 4_KiB);
  EXPECT_EQ(look().unreleased_bytes(), std::nullopt);
  EXPECT_EQ(survey_.pins.value().unattributed, std::nullopt);
}

TEST_F(UnlistedSlabs, ThatAChildHoldsAreUnreleasedOnce) {
  add_slabs(ledger::kMostSlabs + 50, Backing::host_alloc, State::kept_by_child);
  publish_pool();
  EXPECT_EQ(look().unreleased_bytes(), kListed + 50 * kSlab);
}

TEST_F(UnlistedSlabs, DoNotHideWhatTheDriverHasKept) {
  add_slabs(ledger::kMostSlabs, Backing::host_alloc);
  add_slabs(50, Backing::host_alloc, State::kept_by_driver);
  publish_pool();
  EXPECT_EQ(look().untracked_bytes(), 0);
  EXPECT_EQ(survey_.pins.value().pools, kListed + 50 * kSlab);
  const Findings findings = examine_node({survey_}, {});
  EXPECT_TRUE(std::any_of(findings.begin(), findings.end(), [](const Finding& finding) {
    return finding.kind == std::string("unreleased") && finding.bytes == 50 * kSlab;
  }));
}

}  // namespace
}  // namespace pinledger::audit
