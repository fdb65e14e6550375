// The drop-in pool's side of <pinledger/cuda_drop_in.h>. Errors are thrown as Pool's are.
#pragma once

#include <cstddef>

#include <pinledger/drop_in_pool.hpp>

namespace pinledger::detail {

/// A block that is tagged "file:line", and aligned as CUDA aligns it.
void* drop_in_allocate(std::size_t bytes, const char* file, int line);

/// False if the block is another allocator's. It never makes the pool.
bool drop_in_free(void* block);

}  // namespace pinledger::detail
