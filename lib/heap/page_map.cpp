#include "heap/page_map.hpp"

#include <new>

#include "os/memory.hpp"

namespace pinledger::heap {

PageMap::PageMap() : root_(static_cast<std::atomic<Leaf*>*>(os::map_sparse(kTableBytes))) {}

PageMap::~PageMap() {
  for (const Leaf* leaf : leaves_) os::unmap({address_of(leaf), kTableBytes});
  os::unmap({address_of(root_), kTableBytes});
}

void PageMap::cover(Range slab) {
  // Linux maps nothing above 48 bits unless it is asked to.
  if ((slab.end() - 1) >> kAddressBits != 0) throw std::bad_alloc();
  const std::lock_guard lock(mutex_);
  for (auto index = slab.begin >> kLeafShift; index <= (slab.end() - 1) >> kLeafShift; ++index) {
    if (root_[index].load(std::memory_order_relaxed) != nullptr) continue;
    leaves_.reserve(leaves_.size() + 1);
    leaves_.push_back(static_cast<Leaf*>(os::map_sparse(kTableBytes)));
    root_[index].store(leaves_.back(), std::memory_order_release);
  }
}

}  // namespace pinledger::heap
