#include "stream/graph_claim.hpp"

namespace pinledger::stream {
namespace {

struct GraphClaim {
  std::shared_ptr<heap::Heap> heap;  // the graph may outlive the pool
  Claim claim;
};

/// Runs on a thread of the driver's, where no CUDA call is allowed.
void end_graph_claim(void* pointer) {
  const std::unique_ptr<GraphClaim> ended(static_cast<GraphClaim*>(pointer));
  ended->claim.release();
}

}  // namespace

void claim_for_graph(const driver::Api& calls, driver::Stream stream, Claim claim) {
  int status = driver::kNotCapturing;
  std::uint64_t capture = 0;
  driver::Graph graph = nullptr;
  driver::check(calls.cuStreamGetCaptureInfo(stream, &status, &capture, &graph, nullptr, nullptr),
                "cuStreamGetCaptureInfo");
  if (status != driver::kCapturing) return;  // a capture that has failed will never run
  Uses& uses = *claim.uses;
  // Plus one, since a capture's id can be zero.
  if (const std::lock_guard lock(uses.lock); uses.holding_capture == capture + 1) return;

  auto payload = std::make_unique<GraphClaim>(GraphClaim{claim.heap->shared_from_this(), claim});
  driver::UserObject object = nullptr;
  driver::check(calls.cuUserObjectCreate(&object, payload.get(), end_graph_claim, 1,
                                         driver::kUserObjectNoSync),
                "cuUserObjectCreate");
  [[maybe_unused]] const auto* owned_by_driver = payload.release();
  ++uses.claims;
  const auto result = calls.cuGraphRetainUserObject(graph, object, 1, driver::kUserObjectMove);
  if (result != driver::kSuccess) {
    calls.cuUserObjectRelease(object, 1);
    driver::fail(result, "cuGraphRetainUserObject");
  }
  const std::lock_guard lock(uses.lock);
  uses.holding_capture = capture + 1;
}

}  // namespace pinledger::stream
