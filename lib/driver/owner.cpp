#include "driver/owner.hpp"

#include <array>

#include <pinledger/error.hpp>

#include "base/text.hpp"
#include "os/exit.hpp"

namespace pinledger::driver {
namespace {

int choose_device(const Api& calls, std::optional<int> wanted) {
  const int devices = initialize();
  os::notice_exit_first();
  if (wanted && *wanted >= devices) {
    throw Error(PINLEDGER_BAD_OPTION, concat("device=", *wanted, ", but this process sees only ",
                                             counted(static_cast<unsigned>(devices), "GPU")));
  }
  if (wanted) return *wanted;
  if (int current = 0; calls.cuCtxGetDevice(&current) == kSuccess) return current;
  const std::vector<int> active = active_devices();
  return active.empty() ? 0 : active.front();
}

}  // namespace

std::vector<int> active_devices() {
  std::vector<int> active;
  int devices = 0;
  const Result result = api().cuDeviceGetCount(&devices);
  if (result == kNotInitialized || result == kNoDevice) return active;
  check(result, "cuDeviceGetCount");
  for (int device = 0; device < devices; ++device) {
    unsigned flags = 0;
    int is_active = 0;
    check(api().cuDevicePrimaryCtxGetState(device, &flags, &is_active),
          "cuDevicePrimaryCtxGetState");
    if (is_active != 0) active.push_back(device);
  }
  return active;
}

Owner::Owner(std::optional<int> device, Blocking blocking) : calls_(api()) {
  refuse_if_exiting();
  device_ = choose_device(calls_, device);
  const DriverTurn turn(calls_, blocking);
  check(calls_.cuDevicePrimaryCtxRetain(&context_.handle, device_), "cuDevicePrimaryCtxRetain");
  if (const auto result = calls_.cuCtxGetId(context_.handle, &context_.id); result != kSuccess) {
    calls_.cuDevicePrimaryCtxRelease(device_);
    fail(result, "cuCtxGetId");
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): a turn throws only when it is told not to wait
Owner::~Owner() {
  if (os::exiting()) return;
  // A reset keeps the count of retains, so this is owed even then.
  const DriverTurn turn(calls_);
  calls_.cuDevicePrimaryCtxRelease(device_);
}

bool Owner::was_reset() const {
  return !os::exiting() && context_.state(calls_) == ContextState::gone;
}

std::string Owner::pci_address() const {
  std::array<char, 32> address{};
  calls_.cuDeviceGetPCIBusId(address.data(), address.size() - 1, device_);
  return address.data();
}

}  // namespace pinledger::driver
