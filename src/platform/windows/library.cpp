#include "platform/library.h"

#include <stdexcept>

#include "core/text.h"
#include "platform/folders.h"
#include "platform/windows/win32.h"

namespace ortlane::platform {
namespace {

std::filesystem::path file_of(HMODULE module) {
  return get_text([&](wchar_t* to, DWORD size) { return GetModuleFileNameW(module, to, size); });
}

/// What the library needs is looked for beside it, beside the program, and in System32.
HMODULE load_file(const std::filesystem::path& file, std::string& why) {
  const std::wstring name = full_name(file);
  DWORD previous = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &previous);  // No dialog for a file that is no DLL.
  HMODULE module = LoadLibraryExW(
      name.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  const DWORD error = GetLastError();
  SetThreadErrorMode(previous, nullptr);
  if (module != nullptr) return module;
  std::string cause = error_from(error).message();
  if (error == ERROR_BAD_EXE_FORMAT) cause = "it is not a 64-bit DLL";
  if (error == ERROR_MOD_NOT_FOUND) {
    cause = stamp(file) ? "a DLL that it needs is missing, such as Microsoft's Visual C++ "
                          "Redistributable"
                        : "there is no such file";
  }
  why = format("{}: {}", to_utf8(file), cause);
  return nullptr;
}

/// Windows' own search would try the working folder, or else leave out the PATH. System32 comes
/// last, since it may hold Windows' old copy of ONNX Runtime.
std::vector<std::filesystem::path> library_folders() {
  const std::filesystem::path system = get_text(GetSystemDirectoryW);
  std::vector folders{own_binary().parent_path(), file_of(nullptr).parent_path()};
  for (const auto& folder : folders_on_path()) {
    std::error_code ignored;
    if (!equivalent(folder, system, ignored)) folders.push_back(folder);
  }
  folders.push_back(system);
  return folders;
}

template <class T>
T read_struct(const File& file, std::uint64_t offset) {
  T value{};
  file.read(offset, &value, sizeof value);
  return value;
}

}  // namespace

std::optional<Library> Library::open(const std::filesystem::path& name, std::string* why) {
  std::vector files{name};
  if (!name.has_parent_path()) {
    if (auto present = loaded(to_utf8(name))) return present;
    files.clear();
    for (const auto& folder : library_folders()) {
      if (stamp(folder / name)) files.push_back(folder / name);
    }
  }
  std::string failure =
      format("{} is not beside the program, on the PATH or in System32", to_utf8(name));
  for (const auto& file : files) {
    if (HMODULE module = load_file(file, failure)) return Library(module);
  }
  if (why != nullptr) *why = failure;
  return std::nullopt;
}

std::optional<Library> Library::loaded(const std::string& name) {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN, to_wide(name).c_str(), &module);
  return module != nullptr ? std::optional(Library(module)) : std::nullopt;
}

void* Library::symbol(const char* name) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name));
}

std::filesystem::path Library::path() const { return file_of(static_cast<HMODULE>(handle_)); }

std::filesystem::path library_containing(const void* address) {
  HMODULE module = nullptr;
  GetModuleHandleExW(
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
      static_cast<LPCWSTR>(address), &module);
  return module != nullptr ? file_of(module) : std::filesystem::path();
}

std::filesystem::path own_binary() {
  static const char inside = 0;
  return weakly_real_path(library_containing(&inside));
}

void throw_to_calling_library(const char* message) {
  // Microsoft's C++ library, which ONNX Runtime has loaded, exports `std::_Xruntime_error`.
  const auto microsofts = Library::loaded("msvcp140.dll");
  if (auto* raise = microsofts
                        ? microsofts->function<void(const char*)>("?_Xruntime_error@std@@YAXPEBD@Z")
                        : nullptr) {
    raise(message);
  }
  throw std::runtime_error(message);
}

std::vector<std::string> needed_libraries(const std::filesystem::path& library) try {
  const File file = File::open(library);
  const std::uint64_t start = static_cast<DWORD>(read_struct<IMAGE_DOS_HEADER>(file, 0).e_lfanew);
  const auto headers = read_struct<IMAGE_NT_HEADERS64>(file, start);
  if (headers.Signature != IMAGE_NT_SIGNATURE) return {};
  // Tables give addresses in the loaded image, which the sections map to places in the file.
  const auto offset_of = [&](DWORD address) -> std::uint64_t {
    std::uint64_t at = start + offsetof(IMAGE_NT_HEADERS64, OptionalHeader) +
                       headers.FileHeader.SizeOfOptionalHeader;
    for (WORD index = 0; index < headers.FileHeader.NumberOfSections; ++index) {
      const auto section = read_struct<IMAGE_SECTION_HEADER>(file, at);
      const DWORD inside = address - section.VirtualAddress;
      if (inside < section.SizeOfRawData) return std::uint64_t{section.PointerToRawData} + inside;
      at += sizeof section;
    }
    return static_cast<std::uint64_t>(file.stamp().size);
  };
  std::vector<std::string> names;
  const auto& imports = headers.OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT];
  for (std::uint64_t at = offset_of(imports.VirtualAddress);;
       at += sizeof(IMAGE_IMPORT_DESCRIPTOR)) {
    const DWORD name = read_struct<IMAGE_IMPORT_DESCRIPTOR>(file, at).Name;
    if (name == 0) return names;
    const std::string text = file.read_from(offset_of(name), MAX_PATH);
    names.push_back(text.substr(0, text.find('\0')));
  }
} catch (const std::system_error&) {
  return {};
}

}  // namespace ortlane::platform
