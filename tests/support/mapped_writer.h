#pragma once

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#include <windows.h>
#else
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <cstring>
#include <filesystem>
#include <string_view>

namespace ortlane::testing {

/// Edits a file as `numpy.memmap` does. Its pages start dirty, so no edit moves the file's times.
class MappedWriter {
 public:
  explicit MappedWriter(const std::filesystem::path& file)
      : bytes_(std::filesystem::file_size(file)) {
#ifdef _WIN32
    HANDLE handle =
        CreateFileW(file.c_str(), GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE,
                    nullptr, OPEN_EXISTING, 0, nullptr);
    HANDLE section = CreateFileMappingW(handle, nullptr, PAGE_READWRITE, 0, 0, nullptr);
    data_ = static_cast<char*>(MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, 0));
    CloseHandle(section);
    CloseHandle(handle);
#else
    const int descriptor = ::open(file.c_str(), O_RDWR | O_CLOEXEC);
    data_ = static_cast<char*>(
        mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0));
    close(descriptor);
#endif
    write(0, std::string(data_, bytes_));
  }
  MappedWriter(const MappedWriter&) = delete;
  MappedWriter& operator=(const MappedWriter&) = delete;
  ~MappedWriter() {
#ifdef _WIN32
    UnmapViewOfFile(data_);
#else
    munmap(data_, bytes_);
#endif
  }

  void write(std::size_t offset, std::string_view content) const {
    std::memcpy(data_ + offset, content.data(), content.size());
  }

 private:
  std::size_t bytes_;
  char* data_ = nullptr;
};

}  // namespace ortlane::testing
