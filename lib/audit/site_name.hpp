// Which frame of a stack is "the line": the one that the user would go and change.
#pragma once

#include <functional>

#include "audit/subject.hpp"
#include "profile/sites.hpp"

namespace pinledger::audit {

/// Gives a stack's line, such as "train.py:42". Printable, and empty only for an empty stack.
using SiteNamer = std::function<std::string(const Subject&, const profile::Stack&)>;

/// A SiteNamer that opens no file. It names machine code as "libfoo.so+0x1f40".
std::string name_without_debug_info(const Subject& subject, const profile::Stack& stack);

/// Whether a source file is the system's or an installed package's, and not the user's own.
bool is_library_source(std::string_view file);

}  // namespace pinledger::audit
