#pragma once

namespace ortlane::platform {

/// For a program, never the library: holds back SIGINT, SIGTERM and SIGHUP so that it can clean up.
/// The signal then ends the process when this is destroyed. A second one ends it at once.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  /// Throws `cancelled` once a signal has come.
  void check() const;
};

}  // namespace ortlane::platform
