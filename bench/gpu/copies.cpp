// The bandwidth of copies to and from each subject's memory.
#include <cstring>
#include <pinledger/units.hpp>

#include "bench/cases.hpp"
#include "bench/gpu/gpu.hpp"

namespace bench {
namespace {

using namespace pinledger::literals;

constexpr std::size_t kBytes = 256_MiB;

class FilledBlock {
 public:
  explicit FilledBlock(const Subject& subject)
      : allocator_(subject.make()), block_(allocator_->allocate(kBytes)) {
    check(cudaDeviceSynchronize());
    std::memset(block_.data, 1, kBytes);
  }
  ~FilledBlock() { allocator_->free(block_); }
  FilledBlock(const FilledBlock&) = delete;
  FilledBlock& operator=(const FilledBlock&) = delete;

  [[nodiscard]] void* data() const { return block_.data; }

 private:
  std::unique_ptr<Allocator> allocator_;
  Block block_;
};

double nanoseconds_to_copy(void* to, const void* from) {
  return time_of<std::nano>([&] { check(cudaMemcpy(to, from, kBytes, cudaMemcpyDefault)); });
}

/// A shared machine's bus drifts by more than the subjects differ, so each takes turns with a
/// block from cudaHostAlloc. The row of cudaHostAlloc itself shows the noise that is left.
void measure(const Subject& subject, benchmark::UserCounters& figures) {
  const DeviceMemory device = make_device_memory(kBytes);
  const FilledBlock own(subject);
  const FilledBlock reference(host_alloc_subject());
  const auto compare = [&](const std::string& way, auto copy) {
    constexpr int kTurns = 10;
    copy(own.data());
    copy(reference.data());
    double own_time = 0;
    double reference_time = 0;
    for (int turn = 0; turn < kTurns; ++turn) {
      own_time += copy(own.data());
      reference_time += copy(reference.data());
    }
    figures["GB/s " + way] = kTurns * kBytes / own_time;
    figures["speed " + way + " over cudaHostAlloc's"] = reference_time / own_time;
  };
  compare("to the GPU", [&](void* host) { return nanoseconds_to_copy(device.get(), host); });
  compare("from the GPU", [&](void* host) { return nanoseconds_to_copy(host, device.get()); });
}

}  // namespace

void add_copy_cases(const Subjects& subjects) {
  Subjects reference_first = subjects;
  std::stable_partition(reference_first.begin(), reference_first.end(),
                        [](const Subject& subject) { return !subject.is_pool; });
  for (const Subject& subject : reference_first) {
    add_once("copy 256 MiB", subject.name, [=](auto& figures) { measure(subject, figures); });
  }
}

}  // namespace bench
