#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include <pinledger/buffer.hpp>
#include <pinledger/error.hpp>
#include <pinledger/options.hpp>
#include <pinledger/pinned_range.hpp>
#include <pinledger/stats.hpp>

namespace pinledger {

/// Names what blocks are for. It means something only to the pool that made it.
enum class Tag : std::uint32_t { untagged = 0 };

inline constexpr std::size_t kDefaultAlignment = 256;
inline constexpr std::size_t kMaxAlignment = 2_MiB;

/// Hands out pinned host memory that every GPU can use.
///
/// All members are thread-safe, but no other use of the pool or its buffers may run beside
/// the destructor. Errors are thrown as Error, and one caused by bad input changes nothing. In a
/// forked child an inherited pool ignores frees, and all else that can throw throws Error(FORKED).
class PINLEDGER_API Pool {
 public:
  /// PINLEDGER_OPTIONS overrides `options`. Pins nothing and makes no context.
  /// Throws BAD_OPTION; NO_DRIVER unless the backing or the fallback is `pageable`; or SYSTEM_ERROR
  /// if the file of its group or its record can't be made.
  explicit Pool(const Options& options = {});

  /// The same, with "key=value,..." applied on top of `options`. The text can set every option,
  /// also those that Options has no field for.
  Pool(const Options& options, std::string_view more);

  /// The same, from the text alone.
  [[nodiscard]] static Pool from_string(std::string_view options) { return {Options(), options}; }

  /// Waits up to `wait_timeout` for pending blocks, and releases the slabs, which can wait for
  /// running kernels, so it is not for host callbacks. Blocks that are still live are logged by tag
  /// and stay valid.
  ~Pool();

  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  /// The tag with this name, of 1 to 127 bytes. A pool has up to 1,024 tags; further names share
  /// the tag "overflow". Throws INVALID_ARGUMENT.
  [[nodiscard]] Tag tag(std::string_view name);

  /// The same, for memory that is meant to be kept: its bytes never count as aged. The name stays
  /// long-lived for good, unless it has to share "overflow".
  [[nodiscard]] Tag long_lived_tag(std::string_view name);

  /// A block with unspecified contents; an empty buffer for zero bytes. `alignment` is a power of
  /// two up to kMaxAlignment. When memory is short it may release spare slabs, call the pressure
  /// callback, and wait up to `wait_timeout` for pending blocks.
  /// Throws OVER_BUDGET, OUT_OF_MEMORY, PIN_REFUSED, NO_DRIVER, DRIVER_ERROR or EXITING; BAD_OPTION
  /// if `device` names no GPU; SYSTEM_ERROR if the group's file can't be locked; and for bad input
  /// UNKNOWN_TAG, SIZE_OVERFLOW or INVALID_ARGUMENT. In a host callback it can't pin.
  [[nodiscard]] Buffer allocate(std::size_t bytes, Tag tag = Tag::untagged,
                                std::size_t alignment = kDefaultAlignment);

  /// As allocate, but it never waits for a stream or for another thread's pin, never unpins and
  /// calls no callback. It may pin. An empty buffer stands for OVER_BUDGET, OUT_OF_MEMORY,
  /// PIN_REFUSED and WOULD_WAIT. The driver can still hold up its look at pending blocks while
  /// another thread pins.
  [[nodiscard]] Buffer try_allocate(std::size_t bytes, Tag tag = Tag::untagged,
                                    std::size_t alignment = kDefaultAlignment);

  /// Buffer::release and Buffer::use for a detached block. Null is ignored.
  /// They throw DOUBLE_FREE, FOREIGN_POINTER or INTERIOR_POINTER, and with a stream DRIVER_ERROR.
  void free(void* block);
  void free(void* block, Stream stream);
  void use(void* block, Stream stream);

  /// Pins ahead. With `largest_block` 0, one block of `bytes` then needs no pin. Otherwise blocks
  /// of that size which add up to `bytes` need none, and other threads run between the pins. Blocks
  /// of other sizes lose some room to padding and to the ends of slabs.
  ///
  /// The reservation is a floor: only trim() or a shortage takes the pool's slabs below `bytes`, or
  /// releases a slab that the reservation fills by half or more. Throws as allocate does.
  void reserve(std::size_t bytes, std::size_t largest_block = 0);

  /// Releases empty slabs until at most `keep_bytes` of them are left, and returns the bytes
  /// released. An unpin can wait for running kernels, and freezes other threads' CUDA calls.
  /// Throws DRIVER_ERROR or EXITING.
  std::size_t trim(std::size_t keep_bytes = 0);

  /// Pins memory that the program has mapped, under the pool's owner, budget and books. Several
  /// threads first make the pages that are untouched. It may share its first and last page with
  /// other pinned ranges. If it is read-only, the GPU must only read. Throws as allocate does, or
  /// INVALID_ARGUMENT if it overlaps pinned memory, is not all readable, or is only partly
  /// writable.
  [[nodiscard]] PinnedRange pin(void* begin, std::size_t bytes, Tag tag = Tag::untagged);

  /// `callback` runs on the allocating thread, with no lock held, before an allocation, a
  /// reservation or a pin of that many bytes fails. It should free what it can, and may run on
  /// several threads at once. What it throws reaches the caller. An empty one removes it.
  void on_pressure(std::function<void(std::size_t bytes)> callback);

  /// Collects the pending blocks whose streams have passed, and sums the threads' counters.
  [[nodiscard]] Stats stats() const {
    Stats figures{};
    read_stats(figures, sizeof figures);
    return figures;
  }

  /// Lowers the peaks to the present figures.
  void reset_peaks();

  /// Every tag, in the order of their making. Takes time in proportion to the number of blocks.
  [[nodiscard]] std::vector<TagStats> tags() const;

  /// Compares the books with the kernel. It walks page tables, so it is not for a hot loop.
  [[nodiscard]] Audit audit() const;

  /// Brings the ledger up to date now. A background thread does so each second.
  void publish();

  /// The options in force, after PINLEDGER_OPTIONS.
  [[nodiscard]] const Options& options() const noexcept;

  /// This pool for the C API. It must not be passed to pinledger_pool_destroy.
  [[nodiscard]] pinledger_pool* handle() const noexcept;

 private:
  friend class detail::Core;
  explicit Pool(std::shared_ptr<detail::Core> core) noexcept;
  /// Takes the size, so that Stats can grow.
  void read_stats(Stats& out, std::size_t out_bytes) const;

  std::shared_ptr<detail::Core> core_;
};

/// The process-wide pool, made on first use from PINLEDGER_OPTIONS. It never ends, and a forked
/// child gets its own. Thread-safe. Throws as Pool's constructor does.
[[nodiscard]] PINLEDGER_API Pool& default_pool();

}  // namespace pinledger
