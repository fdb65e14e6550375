// The Python interpreter that the process may be. It is found by its symbols, so any version will
// do, and it needs no package of ours.
#pragma once

#include "profile/sites.hpp"

namespace pinledger::watch {

bool has_python();

/// The calling thread's lines, innermost first. It needs no GIL, which frameworks release before
/// they pin.
profile::Stack python_lines();

/// Tells the lines of one stack from those of another. Empty if it has none.
std::string text_of_lines(const profile::Stack& stack);

/// From the text of faulthandler.
profile::Stack parse_traceback(std::string_view text);

/// `task` runs when the script has ended, before the interpreter frees its objects.
void call_at_end_of_python(void (*task)());

}  // namespace pinledger::watch
