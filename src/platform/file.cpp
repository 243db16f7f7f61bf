#include "platform/file.h"

#include <algorithm>

namespace ortlane::platform {

std::string read_file(const std::filesystem::path& file, std::size_t limit) {
  return File::open(file).read_from(0, limit);
}

std::string File::read_from(std::uint64_t offset, std::size_t limit) const {
  const auto size = static_cast<std::uint64_t>(stamp().size);
  std::string content(std::min<std::uint64_t>(limit, size - std::min(offset, size)), '\0');
  content.resize(read(offset, content.data(), content.size()));
  return content;
}

void File::append(std::string_view bytes) const { write(stamp().size, bytes); }

std::filesystem::path weakly_real_path(const std::filesystem::path& path) {
  std::filesystem::path rest;
  for (auto start = std::filesystem::absolute(path); start.has_relative_path();
       start = start.parent_path()) {
    std::error_code missing;
    const auto real = real_path(start, missing);
    if (!missing) return rest.empty() ? real : (real / rest).lexically_normal();
    rest = rest.empty() ? start.filename() : start.filename() / rest;
  }
  return std::filesystem::absolute(path).lexically_normal();
}

}  // namespace ortlane::platform
