#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ortlane::platform {

/// A loaded shared library. None is ever unloaded: ONNX Runtime and CUDA do not survive that.
class Library {
 public:
  /// `name` is a path, or a name for the system's search, which leaves out the working folder. On
  /// failure `why` gets the loader's error.
  static std::optional<Library> open(const std::filesystem::path& name, std::string* why = nullptr);
  /// The library called `name`, if the process has it already.
  static std::optional<Library> loaded(const std::string& name);

  /// Null if there is no such function.
  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }
  std::filesystem::path path() const;

 private:
  explicit Library(void* handle) : handle_(handle) {}
  void* symbol(const char* name) const;

  void* handle_;
};

/// The file that holds the code or data at `address`.
std::filesystem::path library_containing(const void* address);

/// The shared library or executable that holds ortlane's code, with its links resolved.
std::filesystem::path own_binary();

/// Throws a `std::runtime_error` from a callback, for the library that called it to catch. On
/// Windows that library was compiled by MSVC, whose code neither catches MinGW's exceptions nor
/// runs its destructors for them. The reverse holds too, so call this where no object needs
/// destroying.
[[noreturn]] void throw_to_calling_library(const char* message);

/// The names that a library is linked against, read without loading it. Empty if it is unreadable.
std::vector<std::string> needed_libraries(const std::filesystem::path& library);

}  // namespace ortlane::platform
