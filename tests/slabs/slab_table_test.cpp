// The table's transitions, on slabs that are only addresses.
#include "slabs/slab_table.hpp"

#include <gtest/gtest.h>

#include "driver/pin_scope.hpp"

namespace pinledger::slabs {
namespace {

class SlabTransitions : public testing::Test {
 protected:
  SlabTransitions() {
    for (Generation* generation : {&first_, &second_}) {
      generation->heap = std::make_shared<heap::Heap>();
      generation->kind = &backing::host_alloc();
    }
  }

  SlabTable::Added add(Generation& generation, Range range, const heap::Request* first = nullptr,
                       Range borrowed = {}) {
    SlabTable::NewSlab made(generation, {});
    backing::Slab& slab = made.info().slab;
    slab.kind = borrowed.bytes > 0 ? &backing::registered_range() : generation.kind;
    slab.range = range;
    slab.borrowed = borrowed;
    return table_.add(std::move(made), first);
  }

  [[nodiscard]] SlabId only(SlabState state) const {
    const std::vector<SlabInfo> slabs = table_.list({state}).slabs;
    EXPECT_EQ(slabs.size(), 1);
    return slabs.at(0).id;
  }

  static void free_block(Generation& generation, void* block) {
    ASSERT_TRUE(generation.heap->free(generation.heap->find(address_of(block))));
  }

  static constexpr Range kSlab{64_GiB, 8_MiB};
  const heap::Request whole_slab_{.bytes = 8_MiB, .stamp = {}};
  Generation first_;
  Generation second_;
  SlabTable table_;
};

TEST_F(SlabTransitions, ASlabLeavesTheHeapAndTheTotalsWhenItsReleaseBegins) {
  void* block = add(first_, kSlab, &whole_slab_).block;
  const SlabId id = only(SlabState::in_heap);
  EXPECT_FALSE(table_.begin_release(id)) << "it holds a block";
  free_block(first_, block);
  first_.heap->drain_caches();
  EXPECT_EQ(first_.heap->usage().free, 8_MiB);
  ASSERT_TRUE(table_.begin_release(id));
  EXPECT_FALSE(table_.begin_release(id));
  EXPECT_EQ(table_.totals().reserved.bytes, 0);
  EXPECT_EQ(first_.heap->usage().free, 0);
  table_.released(id, {});
  EXPECT_EQ(table_.totals().all_slabs(), 0);
  EXPECT_EQ(table_.totals().counters.peak_reserved_bytes, 8_MiB);
}

TEST_F(SlabTransitions, OneFromTheWrongStateChangesNothing) {
  add(first_, kSlab);
  const SlabId id = only(SlabState::in_heap);
  const std::uint64_t version = table_.totals().version;
  table_.cancel_release(id);
  table_.released(id, {});
  table_.kept_by_driver(id, {});
  table_.kept_by_child(id, {});
  table_.let_go(id, std::nullopt);
  EXPECT_FALSE(table_.forget_lost_range(id));
  EXPECT_FALSE(table_.begin_release({id.begin, id.serial + 1})) << "another slab at that address";
  EXPECT_EQ(table_.totals().version, version);
}

TEST_F(SlabTransitions, WhatTheDriverAndThenAChildKeepIsUnreleasedUntilBothLetGo) {
  add(first_, kSlab);
  const SlabId id = only(SlabState::in_heap);
  ASSERT_TRUE(table_.begin_release(id));
  table_.kept_by_driver(id, {.verdict = backing::Verdict::still_mapped});
  EXPECT_EQ(table_.totals().unreleased.bytes, 8_MiB);
  table_.let_go(id, 77);
  EXPECT_EQ(table_.list({SlabState::kept_by_child}).slabs.at(0).child, 77);
  EXPECT_EQ(table_.totals().unreleased.bytes, 8_MiB);
  table_.let_go(id, std::nullopt);
  EXPECT_EQ(table_.totals().all_slabs(), 0);
}

TEST_F(SlabTransitions, ACancelledReleaseReturnsTheSlabToTheHeapAtTheNextSweep) {
  add(first_, kSlab);
  const SlabId id = only(SlabState::in_heap);
  ASSERT_TRUE(table_.begin_release(id));
  table_.cancel_release(id);
  EXPECT_EQ(table_.totals().reserved.bytes, 8_MiB);
  table_.sweep_lost();
  EXPECT_EQ(only(SlabState::in_heap), id);
}

TEST_F(SlabTransitions, ANewSlabOverALostBlockIsSetAsideUntilThatBlockIsFreed) {
  void* block = add(first_, kSlab, &whole_slab_).block;
  EXPECT_EQ(table_.lose_to_reset(first_), 8_MiB);
  EXPECT_THROW(add(first_, {kSlab.end(), 8_MiB}), driver::OwnerWasReset);
  EXPECT_FALSE(add(second_, {kSlab.begin + 4_MiB, 8_MiB}).in_use);
  const SlabId id = only(SlabState::set_aside);
  table_.sweep_lost();
  EXPECT_EQ(second_.heap->usage().free, 0);
  free_block(first_, block);
  table_.sweep_lost();
  EXPECT_EQ(only(SlabState::in_heap), id);
  EXPECT_EQ(table_.totals().all_slabs(), 1);
}

TEST_F(SlabTransitions, ABorrowedRangeThatIsPinnedComesBeforeOneThatWasLost) {
  const Range named{kSlab.begin + 100, 1_MiB};
  second_.number = 1;
  add(first_, kSlab, nullptr, named);
  table_.lose_to_reset(first_);
  EXPECT_FALSE(table_.overlaps_reserved(kSlab));
  add(second_, kSlab, nullptr, named);
  const auto found = table_.borrowed_at(named.begin);
  ASSERT_EQ(found.size(), 2);
  EXPECT_EQ(found[0].generation, 1);
  EXPECT_EQ(table_.totals().borrowed_live_bytes, 1_MiB);
  EXPECT_TRUE(table_.forget_lost_range(found[1].id));
  EXPECT_TRUE(table_.borrowed_at(kSlab.begin).empty());
}

}  // namespace
}  // namespace pinledger::slabs
