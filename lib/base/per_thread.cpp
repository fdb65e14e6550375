#include "base/per_thread.hpp"

#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <new>
#include <vector>

#include "base/process_local.hpp"

namespace pinledger {

constinit thread_local ThreadTable thread_table;

namespace {

struct Indexes {
  std::mutex mutex;
  std::vector<bool> taken;
};

constinit std::atomic<std::uint64_t> last_id{0};

/// Owns what thread_table points to.
struct ThreadRecord {
  std::vector<ThreadTable::Entry> entries;
  std::vector<std::shared_ptr<std::atomic<bool>>> claims;
};

void end_thread(void* pointer) {
  const std::unique_ptr<ThreadRecord> record(static_cast<ThreadRecord*>(pointer));
  thread_table = {};
  for (const auto& held : record->claims) {
    if (held) *held = false;
  }
}

// A key's destructor runs after those of thread_local objects, which may free blocks, and runs
// again if a later one does.
ThreadRecord& thread_record() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static pthread_key_t key;
  static bool have_key = false;
  pthread_once(&once, [] { have_key = pthread_key_create(&key, end_thread) == 0; });
  if (!have_key) throw std::bad_alloc();
  if (void* known = pthread_getspecific(key)) return *static_cast<ThreadRecord*>(known);
  auto record = std::make_unique<ThreadRecord>();
  if (pthread_setspecific(key, record.get()) != 0) throw std::bad_alloc();
  return *record.release();
}

std::size_t take_index() {
  auto& indexes = process_local<Indexes>();
  const std::lock_guard lock(indexes.mutex);
  auto& taken = indexes.taken;
  const auto index =
      static_cast<std::size_t>(std::find(taken.begin(), taken.end(), false) - taken.begin());
  if (index == taken.size()) taken.push_back(false);
  taken[index] = true;
  return index;
}

}  // namespace

PerThreadBase::PerThreadBase() : id_(++last_id), index_(take_index()) {}

PerThreadBase::~PerThreadBase() {
  auto& indexes = process_local<Indexes>();
  const std::lock_guard lock(indexes.mutex);
  indexes.taken[index_] = false;
}

void PerThreadBase::bind(void* object, Claim claim) const {
  ThreadRecord& record = thread_record();
  if (index_ >= record.entries.size()) {
    record.claims.resize(index_ + 1);
    record.entries.resize(index_ + 1);
    thread_table = {record.entries.data(), record.entries.size()};
  }
  record.entries[index_] = {id_, object};
  record.claims[index_] = std::move(claim);
}

}  // namespace pinledger
