// PyTorch's host allocator, on the drop-in pool. pinledger.torch compiles this against the
// installed PyTorch. It uses only pinledger's C API, and needs no CUDA or Python header.
#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>

#include <pinledger/drop_in_pool.h>

#include "host_stats.hpp"
#include "releases.hpp"

// Before that, PyTorch tells no host allocator of a graph capture.
#if PINLEDGER_TORCH_RELEASE >= 211
#include "captures.hpp"
#endif

namespace pinledger::torch {
namespace {

void check(int status) {
  const bool shortage = status == PINLEDGER_OVER_BUDGET || status == PINLEDGER_OUT_OF_MEMORY ||
                        status == PINLEDGER_PIN_REFUSED;
  TORCH_CHECK_WITH(OutOfMemoryError, !shortage, "pinned host memory: ", pinledger_last_error());
  TORCH_CHECK(status == PINLEDGER_OK, "pinledger: ", pinledger_last_error());
}

using NoteBlock = void (*)(const void* block, std::size_t bytes);

/// Shows blocks to `pinledger run`, which tells at the end whether they piled up. Null without it.
NoteBlock find_note_block() {
  if (::secure_getenv("PINLEDGER_WATCH_DIR") == nullptr) return nullptr;
  return reinterpret_cast<NoteBlock>(::dlsym(RTLD_DEFAULT, "pinledger_preload_note_block"));
}

class HostAllocator final : public at::HostAllocator {
 public:
  /// Never destroyed, since tensors can outlive static destructors.
  static inline HostAllocator* installed = nullptr;

  explicit HostAllocator(at::HostAllocator* previous) : previous_(previous) {}

  at::DataPtr allocate(std::size_t bytes) override {
    void* block = nullptr;
    if (pool_ == nullptr) [[unlikely]]
      pool();
    if (int status = pinledger_alloc(pool_, bytes, 0, &block)) [[unlikely]] {
      if (status == PINLEDGER_FORKED) status = pinledger_alloc(pool(), bytes, 0, &block);
      check(status);
    }
    at::DataPtr owner(block, block, free_block, at::kCPU);
    if (block != nullptr) show(block, bytes);
#if PINLEDGER_TORCH_RELEASE >= 211
    // A captured kernel may use the block by its address alone, so the graph must hold it.
    if (captures_.any() && block != nullptr) [[unlikely]] {
      const c10::impl::VirtualGuardImpl cuda(at::kCUDA);
      const c10::Stream stream = cuda.getStream(cuda.getDevice());
      if (captures_.include(stream)) use(block, stream);
    }
#endif
    return owner;
  }

  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return free_block; }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  // The context of our own tensors is their block. Other tensors, such as those of from_numpy, may
  // still point into one.
  bool record_event(void* address, void* context, c10::Stream stream) override {
    void* block = nullptr;
    if (pool_ == nullptr ||
        (pinledger_find_block(pool_, context, &block, nullptr) != PINLEDGER_OK &&
         pinledger_find_block(pool_, address, &block, nullptr) != PINLEDGER_OK)) {
      return previous_->record_event(address, context, stream);
    }
    use(block, stream);
    return true;
  }

  void empty_cache() override {
    static_cast<void>(get_stats());  // notes the peak number of slabs before it falls
    previous_->empty_cache();
    // Each graph capture comes through here, and must not undo the program's reserve().
    check(pinledger_trim_unreserved(pool()));
  }

  at::HostStats get_stats() override { return stats_.read(books(), previous_->get_stats()); }

  void reset_accumulated_stats() override {
    previous_->reset_accumulated_stats();
    stats_.reset_accumulated(books());
  }

  void reset_peak_stats() override {
    previous_->reset_peak_stats();
    check(pinledger_reset_peaks(pool()));
    stats_.reset_peaks();
  }

#if PINLEDGER_TORCH_RELEASE >= 211
  // The previous allocator hears of every graph, since it alone knows those from before the
  // install.
  void begin_allocate_to_pool(c10::MempoolId_t id, Captures::Filter filter) override {
    previous_->begin_allocate_to_pool(id, filter);
    captures_.begin(id, std::move(filter));
  }

  void end_allocate_to_pool(c10::MempoolId_t id) override {
    captures_.end(id);
    previous_->end_allocate_to_pool(id);
  }

  void release_pool(c10::MempoolId_t id) override { previous_->release_pool(id); }
#endif

#if PINLEDGER_TORCH_RELEASE >= 214
  // The previous allocator keeps the history for memory snapshots. It takes each of our blocks for
  // memory that the program has registered itself.
  void record_history(bool enabled, c10::CachingDeviceAllocator::CreateContextFn recorder,
                      std::size_t most_entries, c10::CachingDeviceAllocator::RecordContext when,
                      bool clears) override {
    if (enabled) has_had_history_ = true;
    previous_->record_history(enabled, recorder, most_entries, when, clears);
  }
  [[nodiscard]] bool is_history_enabled() const override { return previous_->is_history_enabled(); }
  std::vector<at::HostSegmentInfo> get_segments() override { return previous_->get_segments(); }
  std::vector<c10::CachingDeviceAllocator::TraceEntry> get_traces() override {
    return previous_->get_traces();
  }
  void record_external_register(void* begin, std::size_t bytes) override {
    previous_->record_external_register(begin, bytes);
  }
  void record_external_unregister(void* begin) override {
    previous_->record_external_unregister(begin);
  }
#endif

 private:
  /// To whoever is looking on. With no bytes, the block is about to be freed.
  void show(void* block, std::size_t bytes) {
    if (note_block_ != nullptr) note_block_(block, bytes);
#if PINLEDGER_TORCH_RELEASE >= 214
    if (has_had_history_.load(std::memory_order_relaxed)) [[unlikely]] {
      bytes > 0 ? record_external_register(block, bytes) : record_external_unregister(block);
    }
#endif
  }

  static void free_block(void* block) {
    if (block == nullptr) return;
    pinledger_pool* pool = installed->pool_;
    // In a forked child with a pool of its own, the parent's blocks are foreign.
    if (pool != installed->first_pool_ &&
        pinledger_find_block(pool, block, nullptr, nullptr) == PINLEDGER_FOREIGN_POINTER) {
      return;
    }
    installed->show(block, 0);
    if (pinledger_free(pool, block) != PINLEDGER_OK) [[unlikely]] {
      TORCH_WARN("pinledger: ", pinledger_last_error());
    }
  }

  /// Made on first use. A forked child gets its own.
  pinledger_pool* pool() {
    pinledger_pool* current = nullptr;
    check(pinledger_drop_in_pool(&current));
    if (first_pool_ == nullptr) first_pool_ = current;
    pool_ = current;
    return current;
  }

  pinledger_stats books() {
    pinledger_stats books{};
    check(pinledger_get_stats(pool(), &books, sizeof books));
    return books;
  }

  void use(void* block, c10::Stream stream) {
    CUstream_st* handle = handle_of(stream);
    // The default stream's handle is null on every GPU, and means that of the current one.
    c10::OptionalDeviceGuard guard;
    if (handle == nullptr) guard.reset_device(stream.device());
    check(pinledger_use(pool_, block, handle));
  }

  at::HostAllocator* previous_;
  std::atomic<pinledger_pool*> pool_{nullptr};
  std::atomic<pinledger_pool*> first_pool_{nullptr};
  const NoteBlock note_block_ = find_note_block();
#if PINLEDGER_TORCH_RELEASE >= 211
  Captures captures_;
#endif
#if PINLEDGER_TORCH_RELEASE >= 214
  std::atomic<bool> has_had_history_{previous_->is_history_enabled()};
#endif
  HostStats stats_;
};

const char* install() {
  at::HostAllocator* previous = at::getHostAllocator(at::kCUDA);
  if (previous == nullptr) return "this build of PyTorch has no CUDA, so it can't pin memory";
  if (!can_read_streams()) return "this build of PyTorch does not give the handles of its streams";
  if (HostAllocator::installed == nullptr) {
    previous->empty_cache();  // nothing will be taken from it again
    HostAllocator::installed = new HostAllocator(previous);
    at::setHostAllocator(at::kCUDA, HostAllocator::installed, /*priority=*/1);
  }
  if (at::getHostAllocator(at::kCUDA) == HostAllocator::installed) return nullptr;
  return "another library has replaced PyTorch's host allocator";
}

}  // namespace
}  // namespace pinledger::torch

/// Null, or why it failed. Not thread-safe.
extern "C" [[gnu::visibility("default")]] const char* pinledger_torch_install() try {
  return pinledger::torch::install();
} catch (const std::exception& error) {
  static std::string message;
  return (message = error.what()).c_str();
}
