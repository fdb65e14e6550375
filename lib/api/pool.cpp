// The C++ API.
#include <cstring>
#include <pinledger/log.hpp>
#include <pinledger/pool.hpp>

#include "api/options.hpp"
#include "api/registry.hpp"
#include "base/log.hpp"

namespace pinledger {
namespace {

std::uint32_t number_of(Tag tag) { return static_cast<std::uint32_t>(tag); }

/// Programs have PinnedRange's layout compiled in, so the ticket goes into the pointer's low bits.
detail::Core* with_ticket(detail::Core* core, std::size_t ticket) {
  static_assert(alignof(detail::Core) >= detail::Core::kTickets);
  return static_cast<detail::Core*>(pointer_to(address_of(core) + ticket));
}

struct DefaultPool {
  std::mutex making;
  std::atomic<Pool*> pool{nullptr};
};

}  // namespace

Pool::Pool(const Options& options) : core_(detail::open_pool({options})) {}
Pool::Pool(const Options& options, std::string_view more)
    : core_(detail::open_pool(detail::parse_settings(more, {options}))) {}
Pool::Pool(std::shared_ptr<detail::Core> core) noexcept : core_(std::move(core)) {}
Pool::~Pool() { detail::end_pool(*core_); }

Tag Pool::tag(std::string_view name) { return Tag{core_->tag(name, false)}; }
Tag Pool::long_lived_tag(std::string_view name) { return Tag{core_->tag(name, true)}; }

[[gnu::flatten]] Buffer Pool::allocate(std::size_t bytes, Tag tag, std::size_t alignment) {
  return {core_.get(), core_->allocate(bytes, alignment, number_of(tag), detail::Blocking::allowed),
          bytes};
}

Buffer Pool::try_allocate(std::size_t bytes, Tag tag, std::size_t alignment) try {
  return {core_.get(), core_->allocate(bytes, alignment, number_of(tag), detail::Blocking::never),
          bytes};
} catch (const Error& error) {
  if (!slabs::is_shortage(error.status())) throw;
  return {};
}

[[gnu::flatten]] void Pool::free(void* block) { core_->free(block); }
void Pool::free(void* block, Stream stream) { core_->free(block, stream); }
void Pool::use(void* block, Stream stream) { core_->use(block, stream); }

void Pool::reserve(std::size_t bytes, std::size_t largest_block) {
  core_->reserve(bytes, largest_block);
}

std::size_t Pool::trim(std::size_t keep_bytes) { return detail::trim_pool(*core_, keep_bytes); }

PinnedRange Pool::pin(void* begin, std::size_t bytes, Tag tag) {
  const std::size_t ticket = core_->pin(begin, bytes, number_of(tag));
  return {with_ticket(core_.get(), ticket), bytes > 0 ? begin : nullptr};
}

void Pool::on_pressure(std::function<void(std::size_t)> callback) {
  core_->on_pressure(std::move(callback));
}

void Pool::read_stats(Stats& out, std::size_t out_bytes) const {
  const Stats figures = core_->stats();
  std::memcpy(&out, &figures, std::min(out_bytes, sizeof figures));
}

void Pool::reset_peaks() { core_->reset_peaks(); }
Audit Pool::audit() const { return core_->audit(); }
void Pool::publish() { core_->publish(); }

std::vector<TagStats> Pool::tags() const {
  std::vector<TagStats> tags;
  const ledger::Books books = core_->books();
  tags.reserve(books.tags.size());
  for (const ledger::TagRow& tag : books.tags) {
    tags.push_back({std::string(tag.name.view()), tag.live_bytes, tag.live_blocks, tag.aged_bytes,
                    tag.long_lived != 0});
  }
  return tags;
}

const Options& Pool::options() const noexcept { return core_->settings(); }

pinledger_pool* Pool::handle() const noexcept {
  return reinterpret_cast<pinledger_pool*>(core_.get());
}

Pool& default_pool() {
  auto& holder = process_local<DefaultPool>();
  if (Pool* pool = holder.pool.load(std::memory_order_acquire)) return *pool;
  const std::lock_guard lock(holder.making);
  if (holder.pool == nullptr) holder.pool = new Pool;
  return *holder.pool;
}

void Buffer::use(Stream stream) const {
  if (data_ != nullptr) core_->use(data_, stream);
}

void Buffer::release() noexcept {
  if (data_ == nullptr) return;
  try {
    core_->free(detach());
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

void Buffer::release(Stream stream) {
  if (data_ != nullptr) core_->free(data_, stream);
  data_ = nullptr;
  size_ = 0;
}

void PinnedRange::unpin() noexcept {
  void* begin = std::exchange(data_, nullptr);
  if (begin == nullptr || os::exiting()) return;
  try {
    const std::size_t ticket = address_of(core_) % detail::Core::kTickets;
    static_cast<detail::Core*>(pointer_to(address_of(core_) - ticket))->unpin(begin, ticket);
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

void set_log_handler(std::function<void(std::string_view)> handler) {
  set_log_sink(std::move(handler));
}

}  // namespace pinledger
