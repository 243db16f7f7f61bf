#include "platform/windows/win32.h"

#include <array>
#include <random>

#include "core/text.h"

namespace ortlane::platform {

std::wstring to_wide(std::string_view utf8) {
  std::wstring text(utf8.size(), L'\0');
  const int size = static_cast<int>(utf8.size());
  text.resize(MultiByteToWideChar(CP_UTF8, 0, utf8.data(), size, text.data(), size));
  return text;
}

std::string from_wide(std::wstring_view text) {
  std::string utf8(3 * text.size(), '\0');
  utf8.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()),
                                  utf8.data(), static_cast<int>(utf8.size()), nullptr, nullptr));
  return utf8;
}

std::error_code error_from(DWORD code) {
  const std::error_code native(static_cast<int>(code), std::system_category());
  const std::error_condition portable = native.default_error_condition();
  return {portable.value(), portable.category()};
}

std::wstring full_name(const std::filesystem::path& path) {
  std::wstring name = get_text(
      [&](wchar_t* to, DWORD size) { return GetFullPathNameW(path.c_str(), size, to, nullptr); });
  // A folder's name must leave room for a file's of twelve characters.
  constexpr std::size_t kLongestPlain = MAX_PATH - 13;
  if (name.size() <= kLongestPlain || name.starts_with(LR"(\\?\)")) return name;
  return name.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + name.substr(1) : LR"(\\?\)" + name;
}

File open_handle(const std::filesystem::path& path, DWORD access, DWORD disposition, DWORD flags,
                 void* security_descriptor) {
  SECURITY_ATTRIBUTES security{sizeof security, security_descriptor, FALSE};
  const std::wstring name = full_name(path);
  return adopt(
      CreateFileW(name.c_str(), access, kShareAll, &security, disposition, flags, nullptr));
}

std::string drain(HANDLE pipe) {
  std::string content;
  std::array<char, 65536> block{};
  for (DWORD got = 0; ReadFile(pipe, block.data(), DWORD{block.size()}, &got, nullptr) != FALSE;) {
    content.append(block.data(), got);
  }
  return content;
}

std::string random_name() {
  std::random_device random;
  return format("{:08x}{:08x}", random(), random());
}

}  // namespace ortlane::platform
