// Books as bytes: a run of sections, each a heading and then records of one size.
// A reader skips the sections and the trailing fields that it does not know.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ledger/books.hpp"
#include "ledger/layout.hpp"

namespace pinledger::ledger {

/// Leaves out what is past the limits.
std::string encode(const Books& books);

/// The sites of leaks are read either way.
enum class Detail { without_sites, with_sites };

/// Takes any bytes at all. Absent unless they are whole books.
std::optional<Books> decode(std::string_view bytes, Detail detail = Detail::with_sites);

/// The most that encode returns.
std::size_t largest_encoding(FileKind kind);

/// For a new file of this process's.
Header new_header(FileKind kind, const os::Procfs& procfs);

/// CRC-32, as zlib computes it.
std::uint32_t checksum(std::string_view bytes);

/// The encoded books behind their PageHeading.
std::string make_page(const Books& books);

}  // namespace pinledger::ledger
