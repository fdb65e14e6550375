// The C++ API of pinledger. It needs no CUDA or Boost header.
#pragma once

#include <pinledger/log.hpp>
#include <pinledger/pool.hpp>
#include <pinledger/region.hpp>
