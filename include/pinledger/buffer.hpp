#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>

#include <pinledger/pinledger.h>

namespace pinledger {

/// The same type as cudaStream_t and CUstream.
using Stream = CUstream_st*;

namespace detail {
class Core;
}

/// Owns one block, and frees it when it ends. It may outlive its pool.
/// Several threads may call its const members at once; the others need it for themselves.
class PINLEDGER_API Buffer {
 public:
  Buffer() noexcept = default;
  Buffer(Buffer&& other) noexcept
      : core_(other.core_),
        data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)) {}
  Buffer& operator=(Buffer&& other) noexcept {
    Buffer taken(std::move(other));
    std::swap(core_, taken.core_);
    std::swap(data_, taken.data_);
    std::swap(size_, taken.size_);
    return *this;
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    if (data_ != nullptr) release();
  }

  [[nodiscard]] void* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  explicit operator bool() const noexcept { return data_ != nullptr; }

  /// The block as the whole number of T that fit in it.
  template <class T>
  [[nodiscard]] std::span<T> as() const noexcept {
    static_assert(std::is_trivially_copyable_v<T>, "no constructor runs in a block");
    return {static_cast<T*>(data_), size_ / sizeof(T)};
  }

  /// Declares that `stream` works on the block: after its free, it is not reused until the stream
  /// has passed all that was queued before that free. The stream must exist until then. If the
  /// stream is capturing, the graph holds the block. A null stream is the current GPU's legacy
  /// default stream. An empty buffer ignores the call. Throws Error(DRIVER_ERROR or FORKED).
  void use(Stream stream) const;

  /// Frees the block. Never waits for the GPU, and is safe in a host callback. Declare unfinished
  /// work with use() first, before the destructor too.
  void release() noexcept;

  /// use(stream) and release() in one. If it throws, the buffer still owns the block.
  void release(Stream stream);

  /// Gives up the block, which the caller must now pass to Pool::free while the pool lives.
  [[nodiscard]] void* detach() noexcept {
    size_ = 0;
    return std::exchange(data_, nullptr);
  }

 private:
  friend class Pool;
  Buffer(detail::Core* core, void* data, std::size_t size) noexcept
      : core_(core), data_(data), size_(size) {}

  detail::Core* core_ = nullptr;
  void* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace pinledger
