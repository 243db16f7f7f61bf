#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <string_view>

namespace ortlane::testing {

/// Edits a file as `numpy.memmap` does. Its pages start dirty, so no edit moves the file's times.
class MappedWriter {
 public:
  explicit MappedWriter(const std::filesystem::path& file)
      : bytes_(std::filesystem::file_size(file)) {
    const int descriptor = ::open(file.c_str(), O_RDWR | O_CLOEXEC);
    data_ = static_cast<char*>(
        mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0));
    close(descriptor);
    write(0, std::string(data_, bytes_));
  }
  MappedWriter(const MappedWriter&) = delete;
  MappedWriter& operator=(const MappedWriter&) = delete;
  ~MappedWriter() { munmap(data_, bytes_); }

  void write(std::size_t offset, std::string_view content) const {
    std::memcpy(data_ + offset, content.data(), content.size());
  }

 private:
  std::size_t bytes_;
  char* data_ = nullptr;
};

}  // namespace ortlane::testing
