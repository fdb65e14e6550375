#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

#include <pinledger/drop_in_pool.hpp>

namespace pinledger {

/// When a block that was freed with no stream may be handed out again.
enum class Reuse : std::uint8_t {
  /// As after cudaFreeHost. See pinledger_free_after_all_work: now and then a free waits.
  after_all_work,
  /// As after Pool::free, which never waits. Declare unfinished work with Pool::use.
  at_once,
};

/// What the adapters throw for a shortage, since containers' users expect std::bad_alloc.
class PINLEDGER_API BadAlloc : public std::bad_alloc {
 public:
  // NOLINTNEXTLINE(bugprone-throw-keyword-missing): it is kept for its message
  explicit BadAlloc(Error cause) noexcept : cause_(std::move(cause)) {}

  [[nodiscard]] const char* what() const noexcept override { return cause_.what(); }
  [[nodiscard]] Status status() const noexcept { return cause_.status(); }

 private:
  Error cause_;
};

/// Where an adapter's blocks come from, and how they go back. A cheap value, and thread-safe.
/// The pool must outlive it and its blocks. One that a forked child inherits can't allocate.
class PINLEDGER_API BlockSource {
 public:
  /// The drop-in pool. Throws as drop_in_pool() does.
  BlockSource() : BlockSource(drop_in_pool()) {}
  // NOLINTNEXTLINE(google-explicit-constructor): so that an adapter can be given just a pool
  BlockSource(Pool& pool, Tag tag = Tag::untagged, Reuse reuse = Reuse::after_all_work) noexcept
      : pool_(&pool), tag_(tag), reuse_(reuse) {}

  /// Never null, even for zero bytes. Throws BadAlloc for a shortage, else as Pool::allocate does.
  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment) const;

  /// Both log a bad pointer, and leave it alone.
  void free(void* block) const noexcept;
  void free(void* block, Stream stream) const noexcept;

  [[nodiscard]] Pool& pool() const noexcept { return *pool_; }

  /// Either may free the other's blocks, with the same safety. Tags don't matter to that.
  friend bool operator==(const BlockSource& left, const BlockSource& right) noexcept {
    return left.pool_ == right.pool_ && left.reuse_ == right.reuse_;
  }

 private:
  Pool* pool_;
  Tag tag_;
  Reuse reuse_;
};

}  // namespace pinledger
