#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/pin_scope.hpp"

namespace pinledger::driver {

/// A retained primary context. Every slab holds its owner, and is released under it.
class Owner {
 public:
  /// Takes `device`, else the calling thread's, else one that is already active, else device 0.
  /// Throws NO_DRIVER, BAD_OPTION, DRIVER_ERROR, WOULD_WAIT or EXITING.
  explicit Owner(std::optional<int> device, Blocking blocking = Blocking::allowed);
  ~Owner();
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;

  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] ContextRef context() const { return context_; }
  [[nodiscard]] bool was_reset() const;

  /// Such as "0000:3B:00.0", or empty.
  [[nodiscard]] std::string pci_address() const;

 private:
  const Api& calls_;
  int device_ = 0;
  ContextRef context_;
};

/// The devices whose primary context exists. It does not start CUDA, which would bar forked
/// children from it.
std::vector<int> active_devices();

}  // namespace pinledger::driver
