// Needs prometheus-cpp, and the CMake target pinledger::prometheus.
#pragma once

#include <memory>

#include <prometheus/collectable.h>

#include <pinledger/status.h>

namespace pinledger {

/// The metrics of this process's pools, for prometheus::Exposer::RegisterCollectable. Keep the
/// pointer, since the exposer holds only a weak one. A scrape is thread-safe and never calls CUDA;
/// a thread of the collector's own reads residency. Throws std::system_error if that can't start.
/// In a forked child it publishes the child's pools, and starts its thread at the first scrape.
[[nodiscard]] PINLEDGER_API std::shared_ptr<prometheus::Collectable> make_collector();

}  // namespace pinledger
