#pragma once

namespace ortlane {

/// The base of a class that can be neither copied nor moved: an interface, a guard, or an object
/// that others point into.
class NonCopyable {
 public:
  NonCopyable(const NonCopyable&) = delete;
  NonCopyable& operator=(const NonCopyable&) = delete;

 protected:
  NonCopyable() = default;
  ~NonCopyable() = default;
};

}  // namespace ortlane
