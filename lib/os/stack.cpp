#include "os/stack.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "os/fork.hpp"
#include "os/memory.hpp"

namespace pinledger::os {
namespace {

std::string_view find_build_id(std::string_view notes, std::size_t alignment) {
  for (ElfW(Nhdr) note{}; notes.size() >= sizeof note;) {
    std::memcpy(&note, notes.data(), sizeof note);
    const std::size_t start = round_up(sizeof note + note.n_namesz, alignment);
    if (start + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with("GNU")) {
      return notes.substr(start, note.n_descsz);
    }
    notes.remove_prefix(std::min(notes.size(), round_up(start + note.n_descsz, alignment)));
  }
  return {};
}

/// The views are valid while the module is loaded, which it is while it has a frame on our stack.
struct Search {
  Address address = 0;
  const char* name = nullptr;
  Address base = 0;
  std::string_view build_id{};  // NOLINT(readability-redundant-member-init)
};

int look_in_module(dl_phdr_info* module, std::size_t /*size*/, void* data) {
  auto& search = *static_cast<Search*>(data);
  const std::span segments(module->dlpi_phdr, module->dlpi_phnum);
  const auto range_of = [&](const ElfW(Phdr) & segment) {
    return Range{module->dlpi_addr + segment.p_vaddr, segment.p_memsz};
  };
  if (std::none_of(segments.begin(), segments.end(), [&](const auto& segment) {
        return segment.p_type == PT_LOAD && range_of(segment).contains(search.address);
      })) {
    return 0;
  }
  search.name = *module->dlpi_name != '\0' ? module->dlpi_name : "/proc/self/exe";
  search.base = module->dlpi_addr;
  for (const auto& segment : segments) {
    if (segment.p_type != PT_NOTE || !search.build_id.empty()) continue;
    const Range notes = range_of(segment);
    search.build_id = find_build_id({static_cast<const char*>(notes.pointer()), notes.bytes},
                                    segment.p_align == 8 ? 8 : 4);
  }
  return 1;
}

// dl_iterate_phdr holds a lock that a fork does not reset. If any thread is in it at a fork, the
// child hangs in its own first call.
bool find_module(Search& search) {
#if __GLIBC_PREREQ(2, 35)
  dl_find_object found{};
  if (::_dl_find_object(pointer_to(search.address), &found) != 0) return false;
  const auto* header = static_cast<const ElfW(Ehdr)*>(found.dlfo_map_start);
  if (std::memcmp(header->e_ident, ELFMAG, SELFMAG) == 0) {
    dl_phdr_info module{};
    module.dlpi_addr = found.dlfo_link_map->l_addr;
    module.dlpi_name = found.dlfo_link_map->l_name;
    module.dlpi_phdr =
        static_cast<const ElfW(Phdr)*>(pointer_to(address_of(header) + header->e_phoff));
    module.dlpi_phnum = header->e_phnum;
    const std::size_t table_end = header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr));
    if (table_end <= page_size()) return look_in_module(&module, sizeof module, &search) != 0;
  }
#endif
  const auto no_forks = delay_forks();
  return ::dl_iterate_phdr(look_in_module, &search) != 0;
}

}  // namespace

// Not backtrace(), whose first call loads a library.
std::span<Address> capture_stack(std::span<Address> out) noexcept {
  std::span<Address> room = out;
  const auto note_frame = [](_Unwind_Context* frame, void* data) {
    auto& rest = *static_cast<std::span<Address>*>(data);
    const Address returns_to = _Unwind_GetIP(frame);
    if (rest.empty() || returns_to == 0) return _URC_END_OF_STACK;
    rest.front() = returns_to - 1;
    rest = rest.subspan(1);
    return _URC_NO_REASON;
  };
  _Unwind_Backtrace(note_frame, &room);
  return out.first(out.size() - room.size());
}

std::optional<CodePlace> CodeFinder::find(Address address) {
  Search search{address};
  if (!find_module(search)) return std::nullopt;
  std::string& path = paths_[search.base];
  if (path.empty()) {
    std::array<char, PATH_MAX> resolved{};
    path = ::realpath(search.name, resolved.data()) != nullptr ? resolved.data() : search.name;
  }
  return CodePlace{path, std::string(search.build_id), address - search.base};
}

}  // namespace pinledger::os
