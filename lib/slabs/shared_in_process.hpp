#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "base/process_local.hpp"

namespace pinledger::slabs {

/// The process's one T for `key`. It is made from `arguments` if there is none, and ends with its
/// last user. Pools share what holds descriptors in this way. Thread-safe.
template <class T, class Key, class... Arguments>
std::shared_ptr<T> shared_in_process(const Key& key, const Arguments&... arguments) {
  struct Table {
    std::mutex mutex;
    std::map<Key, std::weak_ptr<T>> entries;
  };
  auto& table = process_local<Table>();
  const std::lock_guard lock(table.mutex);
  if (auto existing = table.entries[key].lock()) return existing;
  std::erase_if(table.entries, [](const auto& entry) { return entry.second.expired(); });
  auto made = std::make_shared<T>(arguments...);
  table.entries[key] = made;
  return made;
}

}  // namespace pinledger::slabs
