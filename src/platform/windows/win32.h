#pragma once

// What the files of this folder share. No other folder includes a header of Windows.

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
// These need windows.h before them.
#include <aclapi.h>
#include <psapi.h>
#include <sddl.h>
#include <shellapi.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include "platform/file.h"

namespace ortlane::platform {

/// Lets others read, write, rename and delete a file that is open here, as they could on Linux.
inline constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

std::wstring to_wide(std::string_view utf8);
std::string from_wide(std::wstring_view text);

/// As an `errno` value where there is one, so that both systems' errors read and compare alike.
std::error_code error_from(DWORD code);
inline std::error_code last_error() { return error_from(GetLastError()); }

/// Throws the error of a call that has failed.
inline void checked(BOOL succeeded) {
  if (succeeded == FALSE) throw std::system_error(last_error());
}

struct CloseWin32Handle {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using OwnedHandle = std::unique_ptr<void, CloseWin32Handle>;

struct FreeLocalMemory {
  void operator()(void* memory) const { LocalFree(memory); }
};
using LocalMemory = std::unique_ptr<void, FreeLocalMemory>;

inline HANDLE handle_of(const File& file) { return reinterpret_cast<HANDLE>(file.native_handle()); }
/// The file has `kNoHandle` if `handle` is invalid.
inline File adopt(HANDLE handle) { return File(reinterpret_cast<NativeHandle>(handle)); }
inline bool is_open(const File& file) { return file.native_handle() != kNoHandle; }

/// The absolute path with backslashes, in the form that may exceed 260 characters if it is long.
std::wstring full_name(const std::filesystem::path& path);

/// `CreateFileW`, with `kShareAll`. Check the result with `is_open`.
File open_handle(const std::filesystem::path& path, DWORD access, DWORD disposition = OPEN_EXISTING,
                 DWORD flags = FILE_FLAG_BACKUP_SEMANTICS, void* security_descriptor = nullptr);

/// Reads a pipe until its other end is closed.
std::string drain(HANDLE pipe);

/// Sixteen random hexadecimal digits.
std::string random_name();

/// Calls a function that fills a buffer with text and returns its length, or else at least the size
/// of the buffer. Empty on failure.
template <class Fill>
std::wstring get_text(const Fill& fill) {
  for (std::wstring text(MAX_PATH, L'\0');; text.resize(2 * text.size())) {
    const DWORD length = fill(text.data(), static_cast<DWORD>(text.size()));
    if (length < text.size()) return text.substr(0, length);
  }
}

}  // namespace ortlane::platform
