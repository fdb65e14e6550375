// What a test can set and see in the stand-in driver.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace test_driver {

enum class Keep {
  nothing,
  freed_under_other_context,
  everything,
  everything_after_second_gpu,  ///< once two GPUs have had a context
};

/// Change these only while no other thread is in the driver. A new process takes `keep` from
/// TEST_DRIVER_KEEP.
struct Settings {
  int gpus = 4;
  Keep keep = Keep::nothing;
  bool populates = true;                      ///< false saves time where nothing looks at residency
  bool abort_on_overlap = true;               ///< of two calls that pin or unpin
  bool unpins_freeze_queries = false;         ///< while they wait for work
  bool unpins_wait = true;                    ///< for queued work, which no document promises
  bool registers = true;                      ///< false as under confidential computing
  bool registers_at_same_address = true;      ///< false as on some Jetsons
  std::size_t most_pinned_bytes = SIZE_MAX;   ///< a pin past this is refused
  bool reuses_addresses_after_reset = false;  ///< and lets nothing else be mapped there
  bool takes_any_flags = false;  ///< which a program may give, and the library must not
  std::string vmstat_path;       ///< where to keep nr_foll_pin_*, as the kernel would
};

struct Counts {
  std::uint64_t pins = 0;
  std::uint64_t unpins = 0;
  std::uint64_t pinned_bytes = 0;  ///< now, with what is kept
  std::uint64_t kept_bytes = 0;
  std::uint64_t unpins_under_other_context = 0;
  std::uint64_t pages_made_in_registration = 0;
  std::uint64_t waits_for_work = 0;  ///< calls that had to wait for a stream
  std::uint64_t calls_in_callbacks = 0;
  std::uint64_t event_queries = 0;
  std::uint64_t frozen_queries = 0;
  std::uint64_t background_event_calls = 0;  ///< from the library's own threads
  std::uint64_t synchronizations = 0;        ///< of a whole context
  std::uint64_t events = 0;                  ///< now
  std::uint64_t memory_handles = 0;          ///< now
  int last_numa_node = -1;  ///< that a pin was asked for, or made under a preference for
};

class Control {
 public:
  /// Back to a process that has not used CUDA.
  virtual void restart() = 0;
  virtual Settings& settings() = 0;
  virtual Counts counts() = 0;
  virtual void let_go_of_kept_memory() = 0;

  /// The call of that name, or of any name if it is empty, fails once, after `skip` successes.
  virtual void fail_call(const std::string& name, int result, unsigned skip = 0) = 0;

  /// True if that failure had not come yet.
  virtual bool cancel_failure() = 0;

  /// As after a kernel's illegal access: the stream's unfinished events report an error.
  virtual void fail_stream(void* stream) = 0;

  /// Makes it a stream of a green context.
  virtual void make_green(void* stream) = 0;

  /// Whether a GPU may access memory made by cuMemCreate.
  virtual bool has_access(const void* address, int device) = 0;

  /// Whether the calling thread is inside the driver.
  virtual bool is_in_call() = 0;
  /// From now on, any call aborts the process.
  virtual void forbid_calls() = 0;

 protected:
  ~Control() = default;
};

/// For the stand-in CUPTI, which sets it through `test_driver_observe`. On the way into a call,
/// `result` is null. The end of a context is shown as the call "context ends".
using Observer = void (*)(const char* call, void* parameters, int* result, void* context,
                          std::uint64_t* scratch);

/// Exported only by the stand-in, as `test_driver_control`.
using ControlFunction = Control* (*)();

}  // namespace test_driver
