#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace pinledger {

/// A thread's objects, one for each PerThread that it has used.
struct ThreadTable {
  struct Entry {
    std::uint64_t owner_id = 0;
    void* object = nullptr;
  };
  Entry* entries = nullptr;
  std::size_t size = 0;
};

// initial-exec saves a call on every access. The library's thread-local data must stay small, since
// under dlopen it comes from a reserve of about 1.6 KiB.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local ThreadTable thread_table;

/// The part of PerThread that does not depend on the type.
class PerThreadBase {
 public:
  PerThreadBase(const PerThreadBase&) = delete;
  PerThreadBase& operator=(const PerThreadBase&) = delete;

 protected:
  /// Shared with the threads, which may end before or after the PerThread.
  using Claim = std::shared_ptr<std::atomic<bool>>;

  PerThreadBase();
  ~PerThreadBase();

  [[nodiscard]] void* find() const noexcept {
    const ThreadTable& table = thread_table;
    if (index_ >= table.size || table.entries[index_].owner_id != id_) [[unlikely]]
      return nullptr;
    return table.entries[index_].object;
  }

  /// Makes `object` this thread's, and clears `claim` when the thread ends.
  void bind(void* object, Claim claim) const;

 private:
  std::uint64_t id_;   // never reused
  std::size_t index_;  // reused, so that the tables stay small
};

/// One T for each thread. A T outlives its thread and passes to a later one, so there are only as
/// many as there were threads at once, and any thread may visit them all with no lock.
template <class T>
class PerThread : PerThreadBase {
 public:
  PerThread() = default;
  PerThread(const PerThread&) = delete;
  PerThread& operator=(const PerThread&) = delete;
  ~PerThread() {
    for (Node* node = head_; node != nullptr;) delete std::exchange(node, node->next);
  }

  /// Null if this thread has none yet.
  [[nodiscard]] T* peek() const noexcept { return static_cast<T*>(find()); }

  /// Throws std::bad_alloc.
  T& mine() {
    T* object = peek();
    return object != nullptr ? *object : adopt();
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (Node* node = head_.load(std::memory_order_acquire); node != nullptr; node = node->next) {
      visit(node->object);
    }
  }

 private:
  struct Node {
    T object;
    Claim claim = std::make_shared<std::atomic<bool>>(true);
    Node* next = nullptr;
  };

  [[gnu::noinline]] T& adopt() {
    Node* node = head_.load(std::memory_order_acquire);
    while (node != nullptr && (*node->claim || node->claim->exchange(true))) node = node->next;
    if (node == nullptr) {
      node = new Node;
      node->next = head_.load();
      while (!head_.compare_exchange_weak(node->next, node)) {
      }
    }
    try {
      bind(&node->object, node->claim);
    } catch (...) {
      *node->claim = false;
      throw;
    }
    return node->object;
  }

  std::atomic<Node*> head_{nullptr};
};

}  // namespace pinledger
