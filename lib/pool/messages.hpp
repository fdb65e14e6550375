// The sentences in which a pool tells what it holds.
#pragma once

#include <string>
#include <vector>

#include "ledger/books.hpp"
#include "slabs/pool_slabs.hpp"

namespace pinledger::detail {

/// Such as "'loader' 1 GiB in 16 blocks, 'kv' 3 MiB in 1 block", largest first.
std::string describe_top_tags(const ledger::Books& books, std::size_t most = 5);

/// Where the pool's memory is, to follow the cause of a shortage. Empty if it has none.
std::string describe_holdings(const ledger::Books& books, const slabs::PoolSlabs& slabs);

/// One warning for each kind of memory that an ending pool must leave in place.
std::vector<std::string> describe_leftovers(const ledger::Books& books);

}  // namespace pinledger::detail
