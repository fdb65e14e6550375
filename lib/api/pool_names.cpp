#include "api/pool_names.hpp"

#include "base/text.hpp"
#include "ledger/books.hpp"

namespace pinledger::detail {

std::string PoolNames::take(const std::string& wanted) {
  for (std::size_t& number = lowest_free_.try_emplace(wanted, 1).first->second;; ++number) {
    const std::string suffix = number > 1 ? concat("-", number) : "";
    std::string name = wanted.substr(0, ledger::kLongestName - suffix.size()) + suffix;
    if (taken_.try_emplace(name, Origin{wanted, number}).second) return name;
  }
}

void PoolNames::give_back(const std::string& name) noexcept {
  const auto freed = taken_.extract(name);
  const auto hint = freed ? lowest_free_.find(freed.mapped().wanted) : lowest_free_.end();
  if (hint == lowest_free_.end()) return;
  hint->second = std::min(hint->second, freed.mapped().number);
  if (hint->second == 1 || taken_.empty()) lowest_free_.erase(hint);
}

}  // namespace pinledger::detail
