#include "audit/subject.hpp"

#include "base/text.hpp"

namespace pinledger::audit {

std::string Subject::text() const {
  std::string text = concat(name.empty() ? "a process" : name, " (pid ", pid);
  if (!workload.empty() && workload != name) text += ", " + workload;
  if (!rank.empty()) text += ", rank " + rank;
  return text + ")";
}

Subject subject_of(const Process& process) {
  return {process.pid(), printable(process.name), printable(process.workload.name),
          process.workload.rank};
}

}  // namespace pinledger::audit
