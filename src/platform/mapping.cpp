#include "platform/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace ortlane::platform {
namespace {

constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ, which older headers lack.

}  // namespace

Mapping::Mapping(const File& file, std::size_t bytes)
    : data_(static_cast<std::byte*>(
          mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file.descriptor(), 0))),
      bytes_(bytes) {
  if (data_ == MAP_FAILED) throw std::system_error(errno, std::generic_category());
}

Mapping::~Mapping() { munmap(data_, bytes_); }

void Mapping::fetch(std::uint64_t offset, std::size_t bytes) const {
  const std::size_t lead = offset % static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  std::byte* start = data_ + offset - lead;
  madvise(start, lead + bytes, MADV_WILLNEED);  // One large read, where faults make many small.
  madvise(start, lead + bytes, kPopulateRead);
  madvise(start, lead + bytes, MADV_DONTNEED);
}

void Mapping::let_go() const { madvise(data_, bytes_, MADV_DONTNEED); }

}  // namespace ortlane::platform
