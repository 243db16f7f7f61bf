#include "platform/output_files.h"

#include <algorithm>
#include <array>
#include <random>
#include <string>

#include "core/errors.h"
#include "core/text.h"

namespace ortlane::platform {

std::filesystem::path AtomicFile::temporary_beside(const std::filesystem::path& target) {
  std::random_device random;
  return target.parent_path() /
         path_from_utf8(format(".ortlane-{:08x}{:08x}.tmp", random(), random()));
}

void AtomicFile::write(std::string_view bytes) {
  write_at(written_, bytes);
  written_ += bytes.size();
}

void AtomicFile::write_at(std::uint64_t offset, std::string_view bytes) try {
  file_->write(offset, bytes);
} catch (const std::system_error& failure) {
  refuse(failure.code());
}

void AtomicFile::read_at(std::uint64_t offset, char* to, std::size_t bytes) const try {
  if (file_->read(offset, to, bytes) != bytes) refuse(make_error_code(std::errc::io_error));
} catch (const std::system_error& failure) {
  refuse(failure.code());
}

void AtomicFile::refuse(std::error_code error) const {
  using enum std::errc;
  constexpr std::array kBadPath{no_such_file_or_directory, not_a_directory,
                                permission_denied,         read_only_file_system,
                                filename_too_long,         too_many_symbolic_link_levels};
  const bool bad_path = std::ranges::any_of(kBadPath, [&](std::errc one) { return error == one; });
  fail(bad_path ? ErrorCode::invalid_argument : ErrorCode::runtime, "Cannot write {}: {}.",
       quote(path_),
       error == no_such_file_or_directory ? "its folder does not exist" : error.message());
}

void AtomicFile::refuse_irregular() const {
  fail(ErrorCode::invalid_argument, "Cannot write {}: it is not a regular file.", quote(path_));
}

GrowingFile::GrowingFile(const std::filesystem::path& path, std::string_view ending)
    : ending_(ending), file_(File::create(path)) {}

void GrowingFile::append(std::string_view part) {
  try {
    file_.write(size_, std::string(part).append(ending_));
    size_ += part.size();
  } catch (const std::system_error&) {
    ignore_errors([&] {
      file_.resize(size_);
      file_.write(size_, ending_);
    });
    throw;
  }
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace ortlane::platform
