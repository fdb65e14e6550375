// Which of the memory that a program leaves is its own fault.
#pragma once

#include <functional>

#include "audit/postmortem.hpp"

namespace pinledger::audit {

/// Whose job it is to free what a stack has pinned.
enum class Keeper {
  program,
  framework,  ///< such as PyTorch. It caches blocks for ever, and the program's tensors lie in them
  library,    ///< such as NCCL. It keeps buffers of its own until the end
};
Keeper keeper_of(const profile::Stack& stack);

using SiteFilter = std::function<bool(const profile::Site&)>;

/// Takes what frameworks and libraries hold out of the tags that `applies` picks. Returns a notice
/// of that memory, if there is any.
std::optional<Finding> set_caches_aside(const Subject& subject, ledger::Books& books,
                                        const std::function<bool(std::size_t tag)>& applies);

/// What `pinledger run` reports. `is_suppressed` is asked about the sites that would be problems.
/// A site with a leak verdict comes without its figures, since another finding may have them too.
Findings examine_run(const Records& records,
                     const std::function<bool(const Subject&, const profile::Site&)>& is_suppressed,
                     const SiteNamer& namer = name_without_debug_info);

}  // namespace pinledger::audit
