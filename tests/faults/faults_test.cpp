// Runs two lives of a pool again and again, failing each driver call, mmap and heap allocation in
// turn.
#include "faults/faults.hpp"

#include <dirent.h>
#include <unistd.h>

#include "ledger/reader.hpp"
#include "os/memory.hpp"
#include "support/pool_test.hpp"

namespace pinledger::test {
namespace {

/// With no `new`, which could be the one that is made to fail.
void remove_ledgers(const std::string& folder) {
  DIR* listing = ::opendir(folder.c_str());
  ASSERT_NE(listing, nullptr);
  while (const dirent* entry = ::readdir(listing)) {  // NOLINT(concurrency-mt-unsafe)
    if (std::string_view(entry->d_name).starts_with(ledger::prefix_of(ledger::FileKind::ledger))) {
      ::unlinkat(::dirfd(listing), entry->d_name, 0);
    }
  }
  ::closedir(listing);
}

/// A program that checks every status, and tries a failed call once more.
class Life {
 public:
  Life(Stream stream, Range own_memory, std::string ledgers)
      : stream_(stream), own_memory_(own_memory), ledgers_(std::move(ledgers)) {}

  void run_daily_paths(const char* options) {
    call([&] { return pinledger_pool_create(options, &pool_); });
    call([&] {
      return pinledger_tag(pool_, "a tag with too long a name for a short string", &tag_);
    });
    void* small = allocate(1_KiB);
    void* large = allocate(5_MiB);
    void* used = allocate(100_KiB);
    void* careful = allocate(100_KiB);
    call([&] { return pinledger_reserve(pool_, 6_MiB, 0); });
    call([&] { return pinledger_pin(pool_, own_memory_.pointer(), own_memory_.bytes, tag_); });
    call([&] { return pinledger_use(pool_, used, stream_); });
    call([&] { return pinledger_use(pool_, used, nullptr); });
    call([&] { return pinledger_free(pool_, used); });
    call([&] { return pinledger_free_async(pool_, small, stream_); });
    call([&] { return pinledger_free_after_all_work(pool_, careful); });
    call([&] { return pinledger_free(pool_, large); });
    large = allocate(15_MiB);  // only fits once spare slabs are released
    call([&] { return pinledger_unpin(pool_, own_memory_.pointer()); });
    call([&] { return pinledger_publish(pool_); });
    call([&] { return pinledger_trim(pool_, 0); });
    call([&] { return pinledger_free(pool_, large); });
  }

  /// A graph, an audit, a lost ledger, a reset, and an end with a block pending.
  void run_rare_paths(const char* options) {
    call([&] { return pinledger_pool_create(options, &pool_); });
    void* captured = allocate(100_KiB);
    driver::Graph graph = nullptr;
    call_cuda([&] { return cuda().cuStreamBeginCapture(stream_, 0); });
    call([&] { return pinledger_free_async(pool_, captured, stream_); });
    call_cuda([&] { return cuda().cuStreamEndCapture(stream_, &graph); });
    call_cuda([&] { return cuda().cuGraphDestroy(graph); });
    remove_ledgers(ledgers_);
    pinledger_audit_result audit{};
    call([&] { return pinledger_audit(pool_, &audit, sizeof audit); });

    pinledger_region* region = nullptr;
    call([&] { return pinledger_region_create(pool_, 64_KiB, 0, "name=kv", &region); });
    pinledger_region_destroy(region);

    void* before_reset = allocate(100_KiB);
    call_cuda([&] { return cuda().cuDevicePrimaryCtxReset(0); });
    void* after_reset = allocate(100_KiB);
    call([&] { return pinledger_free(pool_, before_reset); });
    call([&] { return pinledger_free_async(pool_, after_reset, nullptr); });
    call([&] { return pinledger_pool_destroy(pool_); });
    pool_ = nullptr;
  }

  /// Nothing is lost: all that the driver still has is on the books.
  void check_and_end(bool driver_failed) const {
    EXPECT_EQ(lasting_error_, PINLEDGER_OK) << pinledger_last_error();
    EXPECT_FALSE(unexplained_);
    if (pool_ == nullptr) return check_after_end(driver_failed);
    ASSERT_EQ(pinledger_trim(pool_, 0), PINLEDGER_OK);
    Stats stats{};
    ASSERT_EQ(pinledger_get_stats(pool_, &stats, sizeof stats), PINLEDGER_OK);
    EXPECT_EQ(stats.live_bytes, 0);
    EXPECT_EQ(stats.padding_bytes + stats.pending_bytes + stats.free_bytes, stats.reserved_bytes);
    EXPECT_EQ(stand_in()->counts().pinned_bytes, stats.reserved_bytes + stats.unreleased_bytes);
    // A failed query or unpin rightly keeps memory from being released. Nothing else does.
    if (!driver_failed || stats.stream_failures + stats.unreleased_bytes == 0) {
      EXPECT_EQ(stats.reserved_bytes + stats.unreleased_bytes, 0);
    }
    EXPECT_EQ(pinledger_pool_destroy(pool_), PINLEDGER_OK);
  }

 private:
  void check_after_end(bool driver_failed) const {
    Pool().trim();  // releases what an ended pool has left
    std::uint64_t on_books = 0;
    const std::vector<std::string> paths = ledger::list_files(ledgers_).value();
    for (const std::string& path : paths) {
      const auto opened = ledger::Reader::open(path);
      const auto* reader = std::get_if<ledger::Reader>(&opened);
      if (reader == nullptr) continue;
      const Stats stats = reader->read().value().stats;
      on_books += stats.reserved_bytes + stats.unreleased_bytes;
    }
    EXPECT_LE(stand_in()->counts().pinned_bytes, driver_failed ? on_books : 0);
  }

  /// The program's own call may be the one that is made to fail.
  template <class Call>
  void call_cuda(Call attempt) {
    if (attempt() != driver::kSuccess) must(attempt());
  }
  template <class Call>
  void call(Call attempt) {
    if (attempt() == PINLEDGER_OK) return;
    unexplained_ |= std::strlen(pinledger_last_error()) < 10;
    // Memory that a fault has tied up may leave too little of the budget.
    if (const int status = attempt(); status != PINLEDGER_OK && status != PINLEDGER_OVER_BUDGET) {
      lasting_error_ = status;
    }
  }
  void* allocate(std::size_t bytes) {
    void* block = nullptr;
    call([&] { return pinledger_alloc(pool_, bytes, tag_, &block); });
    return block;
  }

  Stream stream_;
  Range own_memory_;
  std::string ledgers_;
  pinledger_pool* pool_ = nullptr;
  std::uint32_t tag_ = 0;
  int lasting_error_ = PINLEDGER_OK;
  bool unexplained_ = false;
};

class SimulatedFaults : public SimulatedTest, public testing::WithParamInterface<Backing> {
 protected:
  enum class Kind { driver_call, mmap, heap_allocation };
  struct Fault {
    Kind kind;
    std::function<void(unsigned)> arm;
    std::function<bool()> cancel;
  };

  void fail_each(const Fault& fault) {
    const std::string backing = "backing=" + std::string(name_of(GetParam()));
    const std::string daily = backing + ",budget=20M,sample_every=1";
    fail_each_in([&](Life& life) { life.run_daily_paths(daily.c_str()); }, fault);

    const TempDir records;
    const std::string rare = backing + ",group=job,group_budget=20M,record=" + records.path();
    fail_each_in([&](Life& life) { life.run_rare_paths(rare.c_str()); }, fault);
  }

 private:
  /// Each life runs in a process of its own, since a fault may rightly leave memory behind.
  Child::Ending in_child(const std::function<int(Life&)>& work) {
    return Child([&] {
             stand_in()->restart();
             settings().populates = false;
             select_gpu(0);
             Stream stream = nullptr;  // never destroyed, since a reset may have done that
             must(cuda().cuStreamCreate(&stream, 1));
             Life life(stream, os::map_guarded(1_MiB, os::Pages::small_shared), ledgers_.path());
             const int status = work(life);
             static_cast<void>(std::fflush(stdout));
             return HasFailure() ? 1 : status;
           })
        .finish();
  }

  /// A character for each heap allocation of a life: '=' if it only repeats earlier ones.
  std::string map_allocations(const std::function<void(Life&)>& live) {
    const std::string output =
        in_child([&](Life& life) {
          std::string marks = "marks:";
          for (const bool repeats : find_repeated_allocations([&] { live(life); }))
            marks += repeats ? '=' : '+';
          life.check_and_end(false);
          return std::puts(marks.c_str()) < 0 ? 1 : 0;
        }).output;
    return output.substr(output.rfind(':') + 1);
  }

  void fail_each_in(const std::function<void(Life&)>& live, const Fault& fault) {
    constexpr int kNoFaultLeft = 2;
    const std::string marks = fault.kind == Kind::heap_allocation ? map_allocations(live) : "";
    unsigned faults = 0;
    for (unsigned place = 0;; ++place) {
      if (place < marks.size() && marks[place] == '=') continue;
      const Child::Ending ending = in_child([&](Life& life) {
        fault.arm(place);
        live(life);
        const bool none_left = fault.cancel();
        life.check_and_end(fault.kind == Kind::driver_call);
        return none_left ? kNoFaultLeft : 0;
      });
      if (ending.status == kNoFaultLeft) break;
      ASSERT_EQ(ending.status, 0) << "at fault " << place << ":\n" << ending.output;
      ++faults;
    }
    EXPECT_GT(faults, 3);
    std::printf("%u faults\n", faults);
    static_cast<void>(std::fflush(stdout));
  }
};
// `auto` takes every step that huge_pages does.
INSTANTIATE_TEST_SUITE_P(Each, SimulatedFaults,
                         testing::Values(Backing::host_alloc, Backing::automatic, Backing::vmm),
                         [](const auto& backing) { return std::string(name_of(backing.param)); });

TEST_P(SimulatedFaults, EachDriverCall) {
  constexpr int kUnknownError = 999;
  fail_each({Kind::driver_call,
             [](unsigned skip) { stand_in()->fail_call("", kUnknownError, skip); },
             [] { return stand_in()->cancel_failure(); }});
}

TEST_P(SimulatedFaults, EachMmap) {
  fail_each({Kind::mmap, [](unsigned skip) { mmap_fault.fail_after(skip); },
             [] { return mmap_fault.cancel(); }});
}

TEST_P(SimulatedFaults, EachHeapAllocation) {
  fail_each({Kind::heap_allocation, [](unsigned skip) { heap_fault.fail_after(skip); },
             [] { return heap_fault.cancel(); }});
}

}  // namespace
}  // namespace pinledger::test
