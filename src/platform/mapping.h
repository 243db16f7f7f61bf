#pragma once

#include <cstddef>
#include <cstdint>

#include "platform/file.h"

namespace ortlane::platform {

/// A read-only mapping of a whole file. Touching a page that the file no longer has raises SIGBUS.
/// So while a mapping exists, a handler turns such a mapping into zeros, and passes on every other
/// SIGBUS.
class Mapping {
 public:
  /// Throws `std::system_error`.
  Mapping(const File& file, std::size_t bytes);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::byte* data() const { return data_; }
  /// Whether a page could not be read, so that the mapping has become zeros.
  bool has_failed() const;
  /// Brings a range into the page cache and waits, without counting it as this process's memory.
  void fetch(std::uint64_t offset, std::size_t bytes) const;
  /// Stops counting the pages touched so far. They come back when read again.
  void let_go() const;

  struct Watch;

 private:
  std::byte* data_;
  std::size_t bytes_;
  Watch* watch_ = nullptr;
};

/// Lets the calling thread take SIGBUS for a scope. A thread that blocks it is killed by it.
class AcceptBusErrors {
 public:
  AcceptBusErrors();
  AcceptBusErrors(const AcceptBusErrors&) = delete;
  AcceptBusErrors& operator=(const AcceptBusErrors&) = delete;
  ~AcceptBusErrors();

 private:
  bool was_blocked_;
};

}  // namespace ortlane::platform
