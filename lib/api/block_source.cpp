#include <pinledger/block_source.hpp>

#include <algorithm>
#include <bit>

#include "base/log.hpp"
#include "pool/core.hpp"

namespace pinledger {
namespace {

void log_failure(int status) noexcept {
  if (status != PINLEDGER_OK) warn(pinledger_last_error());
}

}  // namespace

void* BlockSource::allocate(std::size_t bytes, std::size_t alignment) const try {
  // The default is the fastest. A bad alignment stays as it is, to be refused.
  if (std::has_single_bit(alignment)) alignment = std::max(alignment, kDefaultAlignment);
  return pool_->allocate(std::max<std::size_t>(bytes, 1), tag_, alignment).detach();
} catch (const Error& error) {
  if (!slabs::is_shortage(error.status()) && error.status() != PINLEDGER_SIZE_OVERFLOW) throw;
  throw BadAlloc(error);
}

void BlockSource::free(void* block) const noexcept {
  log_failure(reuse_ == Reuse::at_once ? pinledger_free(pool_->handle(), block)
                                       : pinledger_free_after_all_work(pool_->handle(), block));
}

void BlockSource::free(void* block, Stream stream) const noexcept {
  log_failure(pinledger_free_async(pool_->handle(), block, stream));
}

}  // namespace pinledger
