#include "onnx/data_file.h"

#include <cstring>
#include <system_error>

#include "core/text.h"

namespace ortlane {

DataFile::DataFile(const std::filesystem::path& path)
    : path_(std::filesystem::canonical(path)),
      name_(quote(path.string())),
      stamp_(platform::File::open(path_).stamp()),
      size_(stamp_.size) {}

DataFile::DataFile(platform::File file, std::string name)
    : name_(std::move(name)),
      size_(file.stamp().size),
      own_file_(std::make_shared<platform::File>(std::move(file))) {}

DataFile::DataFile(std::string_view memory)
    : name_("the model's bytes"), size_(memory.size()), memory_(memory) {}

void DataFile::check_unchanged() const {
  if (path_.empty()) return;
  auto now = platform::stamp(path_);
  // That time also moves when the file gains a link or new permissions.
  if (now) now->changed_ns = stamp_.changed_ns;
  if (now == stamp_) return;
  throw WeightError(format("{} changed while it was being read. Load it again.", name_));
}

DataFile::Reader::Reader(const DataFile& source) : source_(&source), file_(source.own_file_) {
  if (source.path_.empty()) return;
  try {
    file_ = std::make_shared<platform::File>(platform::File::open(source.path_));
  } catch (const std::system_error& failure) {
    fail(failure.code().message());
  }
}

void DataFile::Reader::fail(const std::string& cause) const {
  source_->check_unchanged();
  throw WeightError(format("{} cannot be read: {}.", source_->name_, cause));
}

void DataFile::Reader::read(std::uint64_t offset, void* to, std::size_t bytes) const {
  if (bytes == 0) return;
  if (offset > source_->size_ || bytes > source_->size_ - offset) fail("it is too short");
  try {
    if (!file_) {
      std::memcpy(to, source_->memory_.data() + offset, bytes);
    } else if (file_->read(offset, to, bytes) != bytes) {
      fail("it ended early");
    }
  } catch (const std::system_error& failure) {
    fail(failure.code().message());
  }
}

}  // namespace ortlane
