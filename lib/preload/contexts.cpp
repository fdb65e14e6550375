#include "preload/contexts.hpp"

#include "os/exit.hpp"

namespace pinledger::preload {
namespace {

/// It must not make the primary context, which takes hundreds of MiB of the GPU's memory.
bool is_primary(const driver::Api& calls, const KnownContext& context) {
  unsigned flags = 0;
  int is_active = 0;
  driver::Context primary = nullptr;
  if (calls.cuDevicePrimaryCtxGetState(context.device, &flags, &is_active) != driver::kSuccess ||
      is_active == 0 ||
      calls.cuDevicePrimaryCtxRetain(&primary, context.device) != driver::kSuccess) {
    return false;
  }
  calls.cuDevicePrimaryCtxRelease(context.device);
  return primary == context.life.handle;
}

}  // namespace

std::optional<KnownContext> Contexts::current() {
  const driver::Api* calls = driver::find_api();
  KnownContext context;
  driver::ContextRef& life = context.life;
  if (calls == nullptr || calls->cuCtxGetCurrent(&life.handle) != driver::kSuccess ||
      life.handle == nullptr || calls->cuCtxGetId(life.handle, &life.id) != driver::kSuccess) {
    return std::nullopt;
  }
  std::unique_lock lock(mutex_);
  if (const auto known = known_.find(life.id); known != known_.end()) return known->second;
  lock.unlock();
  if (calls->cuCtxGetDevice(&context.device) != driver::kSuccess) return std::nullopt;
  context.is_primary = is_primary(*calls, context);
  // By now the CUDA runtime has its exit handler, which ends this context.
  os::notice_exit_first();
  lock.lock();
  return known_.try_emplace(life.id, context).first->second;
}

std::optional<KnownContext> Contexts::primary_of(int device) {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, context] : known_) {
    if (context.is_primary && context.device == device &&
        context.life.state(driver::api()) == driver::ContextState::intact) {
      return context;
    }
  }
  return std::nullopt;
}

template <class Condition>
std::vector<KnownContext> Contexts::take_if(Condition condition) {
  const std::lock_guard lock(mutex_);
  std::vector<KnownContext> taken;
  std::erase_if(known_, [&](const auto& entry) {
    if (!condition(entry.second)) return false;
    taken.push_back(entry.second);
    return true;
  });
  return taken;
}

std::vector<KnownContext> Contexts::take_ended() {
  // Only a primary context's handle stays valid after its end.
  return take_if([](const KnownContext& context) {
    return context.is_primary && context.life.state(driver::api()) == driver::ContextState::gone;
  });
}

std::vector<KnownContext> Contexts::take(driver::Context handle) {
  return take_if([&](const KnownContext& context) { return context.life.handle == handle; });
}

}  // namespace pinledger::preload
