#include "cache/file_set.h"

#include <fstream>

namespace ortlane {
namespace {

// After this line come, for each file, its size, a space, its name, a newline and its content.
constexpr std::string_view kFileSetHeading = "files 1";

}  // namespace

FileSet find_files(const Cache& cache, const std::string& key) {
  const auto entry = cache.find(key);
  if (!entry) return {};
  std::ifstream stream(entry->file.own_path(), std::ios::binary);
  stream.seekg(static_cast<std::streamoff>(entry->offset));
  std::string name;
  if (!std::getline(stream, name) || name != kFileSetHeading) return {};
  FileSet files;
  while (stream.peek() != std::ifstream::traits_type::eof()) {
    std::int64_t size = 0;
    if (!(stream >> size) || !std::getline(stream.ignore(), name)) return {};
    const bool is_plain = !name.empty() && name[0] != '.' && name.find('/') == std::string::npos &&
                          name.find('\0') == std::string::npos;
    if (!is_plain || size < 0 || size > entry->file.stamp().size) return {};
    std::string& content = files[name];
    content.resize(size);
    if (!stream.read(content.data(), size)) return {};
  }
  return files;
}

bool store_files(const Cache& cache, const std::string& key, const FileSet& files) try {
  const auto whole = platform::File::in_memory();
  std::ofstream stream(whole.own_path(), std::ios::binary);
  stream << kFileSetHeading << '\n';
  for (const auto& [name, content] : files) {
    stream << std::to_string(content.size()) << ' ' << name << '\n' << content;
  }
  return stream.flush() && cache.store(key, whole);
} catch (const std::system_error&) {
  return false;
}

}  // namespace ortlane
