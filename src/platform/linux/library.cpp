#include "platform/library.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>

#include <array>
#include <climits>
#include <cstring>
#include <fstream>
#include <stdexcept>

#include "platform/process.h"

namespace ortlane::platform {
namespace {

template <class T>
T read_at(std::ifstream& file, std::uint64_t offset) {
  T value{};
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

}  // namespace

std::optional<Library> Library::open(const std::filesystem::path& name, std::string* why) {
  if (void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return Library(handle);
  const char* message = dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc
  if (why != nullptr && message != nullptr) *why = message;
  return std::nullopt;
}

std::optional<Library> Library::loaded(const std::string& name) {
  if (void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD)) return Library(handle);
  return std::nullopt;
}

void* Library::symbol(const char* name) const { return dlsym(handle_, name); }

std::filesystem::path Library::path() const {
  const link_map* map = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

std::filesystem::path library_containing(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fname : "";
}

std::filesystem::path own_binary() {
  static const char inside = 0;
  Dl_info info{};
  link_map* map = nullptr;
  dladdr1(&inside, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  if (*map->l_name == '\0') return executable_path();
  // The library's name may be relative to a working folder that the program has left since.
  std::array<char, PATH_MAX> folder{};
  dlinfo(map, RTLD_DI_ORIGIN, folder.data());
  return std::filesystem::weakly_canonical(folder.data() /
                                           std::filesystem::path(map->l_name).filename());
}

void throw_to_calling_library(const char* message) { throw std::runtime_error(message); }

std::vector<std::string> needed_libraries(const std::filesystem::path& library) {
  std::ifstream file(library, std::ios::binary);
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  std::vector<std::string> names;
  if (std::memcmp(&header, ELFMAG, SELFMAG) != 0) return names;
  const auto section = [&](std::uint64_t index) {
    return read_at<Elf64_Shdr>(file, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  for (std::uint64_t index = 0; index < header.e_shnum && file; ++index) {
    const auto dynamic = section(index);
    if (dynamic.sh_type != SHT_DYNAMIC) continue;
    const auto strings = section(dynamic.sh_link);
    for (std::uint64_t at = 0; at < dynamic.sh_size && file; at += sizeof(Elf64_Dyn)) {
      const auto entry = read_at<Elf64_Dyn>(file, dynamic.sh_offset + at);
      if (entry.d_tag != DT_NEEDED) continue;
      file.seekg(static_cast<std::streamoff>(strings.sh_offset + entry.d_un.d_val));
      std::getline(file, names.emplace_back(), '\0');
    }
  }
  return names;
}

}  // namespace ortlane::platform
