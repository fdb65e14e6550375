#include "exporter/command/run_environment.hpp"

#include <filesystem>

#include "api/options.hpp"
#include "base/text.hpp"
#include "ledger/layout.hpp"
#include "ledger/watch_tags.hpp"

namespace pinledger::exporter {
namespace {

constexpr const char* kPreloadLibrary = "libpinledger_preload.so";
constexpr const char* kCuptiLibrary = "libpinledger_watch.so";
constexpr const char* kInjectionVariable = "CUDA_INJECTION64_PATH";

std::filesystem::path find_library_folder() {
  const auto prefix = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  for (const char* folder : {"lib", "lib64", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu"}) {
    if (exists(prefix / folder / kPreloadLibrary)) return prefix / folder;
  }
  throw std::runtime_error(
      concat(kPreloadLibrary, " is not in ", in_quotes((prefix / "lib").string())));
}

std::string variable(const char* name) {
  const char* value = ::secure_getenv(name);
  return value != nullptr ? value : "";
}

void set_variable(const char* name, const std::string& value) {
  ::setenv(name, value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): there is one thread
}

std::string joined(const std::string& first, const std::string& second) {
  return concat(first, first.empty() || second.empty() ? "" : ":", second);
}

/// After the user's own libraries, of which a sanitizer's must stay first.
void preload_from(const std::string& folder) {
  if (folder.find_first_of(":;") != std::string::npos) {
    throw std::runtime_error(concat("the loader can't take a library from ", in_quotes(folder),
                                    ". Install pinledger in a path with no colon or semicolon"));
  }
  // LD_PRELOAD can't hold a space, but the search path can.
  const bool by_name = folder.find(' ') != std::string::npos;
  if (by_name) set_variable("LD_LIBRARY_PATH", joined(variable("LD_LIBRARY_PATH"), folder));
  set_variable("LD_PRELOAD", joined(variable("LD_PRELOAD"),
                                    concat(by_name ? "" : folder + "/", kPreloadLibrary)));
  // The library gives this default too, but a program's own defaults would replace that.
  set_variable("ASAN_OPTIONS", joined("verify_asan_link_order=0", variable("ASAN_OPTIONS")));
}

/// Has each Python install the adapters of PyTorch and CuPy, unless the user has said otherwise.
void install_adapters_from(const std::string& folder) {
  constexpr const char* kSwitch = "PINLEDGER_AUTOINSTALL";
  if (variable(kSwitch) == "0") return;
  if (variable(kSwitch).empty()) set_variable(kSwitch, "1");
  set_variable("PYTHONPATH", joined(folder, variable("PYTHONPATH")));
}

}  // namespace

void set_run_environment(bool serves, const std::string& record_folder, const std::string& run_id) {
  // Otherwise the mistake would show only at the program's first pin.
  if (serves) static_cast<void>(detail::resolve_settings({}, {}));
  const std::filesystem::path folder = find_library_folder();
  preload_from(folder);
  if (serves) install_adapters_from(folder / "pinledger/python");
  // Nsight has this variable, if it has started us.
  if (variable(kInjectionVariable).empty() && exists(folder / kCuptiLibrary)) {
    set_variable(kInjectionVariable, folder / kCuptiLibrary);
  }
  set_variable(ledger::kModeVariable, serves ? "serve" : "watch");
  set_variable(ledger::kWatchFolderVariable, record_folder);
  set_variable(ledger::kRunVariable, run_id);
}

}  // namespace pinledger::exporter
