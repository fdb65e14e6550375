#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "driver/context.hpp"

namespace pinledger::preload {

struct KnownContext {
  driver::ContextRef life;
  int device = 0;
  bool is_primary = false;
};

/// The contexts under which the program has pinned. Thread-safe.
class Contexts {
 public:
  /// Absent if the thread has no living context, or may not call CUDA.
  std::optional<KnownContext> current();
  std::optional<KnownContext> primary_of(int device);

  // Each context is taken once.

  /// Primary contexts that have been reset or released, whether or not a hook saw that.
  std::vector<KnownContext> take_ended();
  std::vector<KnownContext> take(driver::Context handle);

 private:
  template <class Condition>
  std::vector<KnownContext> take_if(Condition condition);

  std::mutex mutex_;
  std::map<driver::Id, KnownContext> known_;
};

}  // namespace pinledger::preload
