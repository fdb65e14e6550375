// The subjects that need no CUDA Toolkit.
#include <pinledger/pinledger.h>

#include <cstdlib>
#include <stdexcept>

#include "bench/subject.hpp"

namespace bench {
namespace {

void check(int status) {
  if (status != PINLEDGER_OK) throw std::runtime_error(pinledger_last_error());
}

class Pinledger final : public Allocator {
 public:
  explicit Pinledger(const std::string& options) {
    check(pinledger_pool_create(options.c_str(), &pool_));
    check(pinledger_tag(pool_, "bench", &tag_));
  }
  ~Pinledger() override { pinledger_pool_destroy(pool_); }

  Block allocate(std::size_t bytes) override {
    void* data = nullptr;
    check(pinledger_alloc(pool_, bytes, tag_, &data));
    return {data};
  }
  void free(Block block) override { check(pinledger_free(pool_, block.data)); }
  void free(Block block, CUstream_st* stream) override {
    check(pinledger_free_async(pool_, block.data, stream));
  }
  std::optional<Footprint> footprint() override {
    pinledger_stats stats{};
    check(pinledger_get_stats(pool_, &stats, sizeof stats));
    return Footprint{stats.peak_reserved_bytes, stats.total_pinned_bytes};
  }

 private:
  pinledger_pool* pool_ = nullptr;
  std::uint32_t tag_ = 0;
};

class Malloc final : public Allocator {
 public:
  Block allocate(std::size_t bytes) override { return {std::malloc(bytes)}; }
  void free(Block block) override { std::free(block.data); }
};

}  // namespace

Subject pinledger_subject(const std::string& backing) {
  return {.name = "pinledger " + backing,
          .make = [backing] { return std::make_unique<Pinledger>("backing=" + backing); },
          .pins = backing != "pageable"};
}

Subject malloc_subject() {
  return {.name = "glibc malloc", .make = std::make_unique<Malloc>, .pins = false};
}

}  // namespace bench
