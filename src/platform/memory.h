#pragma once

// The process's memory: anonymous pages, mapped files, and how much of it is resident.

#include <cstddef>
#include <cstdint>

#include "core/non_copyable.h"
#include "platform/file.h"

namespace ortlane::platform {

/// Private, zeroed pages that go back to the system when unmapped. Null if there is no room.
void* map_pages(std::size_t bytes);
void unmap_pages(void* pages, std::size_t bytes) noexcept;

/// Lets a forked child read `pages`, which a driver may have forbidden when it pinned them.
void keep_across_fork(void* pages, std::size_t bytes) noexcept;

/// A read-only mapping of a whole file. On Linux, touching a page that the file no longer has
/// raises SIGBUS. So while a mapping exists, a handler turns such a mapping into zeros, and passes
/// on every other SIGBUS. Windows lets nobody shorten a mapped file.
class Mapping : NonCopyable {
 public:
  /// Throws `std::system_error`.
  Mapping(const File& file, std::size_t bytes);
  ~Mapping();

  std::byte* data() const { return data_; }
  /// Whether a page could not be read, so that the mapping has become zeros.
  bool has_failed() const;
  /// Brings a range into the page cache and waits, without counting it as this process's memory.
  void fetch(std::uint64_t offset, std::size_t bytes) const;
  /// Removes the pages touched so far from the resident set. They come back when read again.
  void release_pages() const;

  struct Watch;

 private:
  std::byte* data_;
  std::size_t bytes_;
  Watch* watch_ = nullptr;
};

/// Lets the calling thread take SIGBUS for a scope. A thread that blocks it is killed by it.
class AcceptBusErrors : NonCopyable {
 public:
  AcceptBusErrors();
  ~AcceptBusErrors();

 private:
  bool was_blocked_;
};

/// The machine's physical memory, or the limit of the process's container if that is lower.
std::size_t physical_memory_bytes();

/// Bytes of this process in physical memory.
struct ResidentMemory {
  std::size_t now = 0;
  std::size_t peak = 0;
  std::size_t anonymous = 0;  ///< The part of `now` that no file backs.
};
ResidentMemory resident_memory();
/// Does nothing on Windows, where the peak is that of the process's whole life.
void reset_resident_peak();

/// For a program, never the library: from now on a large allocation goes back to the system when
/// it is freed. glibc would keep batch-sized blocks in each thread's heap, where the gaps between
/// them double a long run's memory.
void return_large_blocks_to_system();

}  // namespace ortlane::platform
