#pragma once

#include <map>
#include <string>

namespace pinledger::detail {

/// A pool's name is a label in the metrics, so no two pools of a process may have the same.
/// Not thread-safe.
class PoolNames {
 public:
  /// `wanted`, or if that is taken, `wanted` with the lowest free number from "-2" on.
  std::string take(const std::string& wanted);
  void give_back(const std::string& name) noexcept;

 private:
  struct Origin {
    std::string wanted;
    std::size_t number = 1;
  };
  std::map<std::string, Origin> taken_;
  /// For a wanted name, a number below which none is free. It spares a search from the start.
  std::map<std::string, std::size_t> lowest_free_;
};

}  // namespace pinledger::detail
