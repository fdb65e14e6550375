#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "backing/automatic.hpp"
#include "driver/pin_scope.hpp"
#include "heap/heap.hpp"
#include "os/exit.hpp"

namespace pinledger::slabs {

/// A pool's life under one owner. A reset ends it, but it stays for late frees of its blocks.
/// All but `ended` is constant.
struct Generation {
  std::shared_ptr<heap::Heap> heap;
  const driver::Api* calls = nullptr;  ///< null if there is no owner
  driver::ContextRef context;
  std::weak_ptr<const driver::Owner> owner;
  std::optional<int> device;
  std::optional<int> numa_node;
  std::optional<int> gpu_numa_node;                  ///< whatever the `numa` option says
  std::optional<backing::Automatic> automatic;       ///< what `kind` may point to
  const backing::Kind* kind = &backing::pageable();  ///< the option's, or the fallback
  const Generation* older = nullptr;                 ///< the last one with another heap
  std::size_t number = 0;                            ///< how many came before it
  std::atomic<bool> ended{false};

  /// Where the slabs survive a reset, the next generation carries on with the same heap.
  [[nodiscard]] bool heap_survives() const { return kind->traits.survives_reset; }
  [[nodiscard]] bool heap_is_lost() const { return ended && !heap_survives(); }

  /// In a host callback, or at exit, so that this thread can't pin.
  [[nodiscard]] bool is_out_of_reach() const noexcept {
    return calls != nullptr &&
           (os::exiting() || context.state(*calls) == driver::ContextState::out_of_reach);
  }
  void refuse_in_host_callback() const {
    if (calls != nullptr) driver::refuse_in_host_callback();
  }
};

}  // namespace pinledger::slabs
