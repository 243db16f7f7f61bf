#include "platform/output_files.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "platform/windows/win32.h"

namespace ortlane::platform {
namespace {

/// While this is set, closing the file deletes it, also when the process is killed.
BOOL set_deleted_on_close(const File& file, bool deleted) {
  FILE_DISPOSITION_INFO disposition{static_cast<BOOLEAN>(deleted)};
  return SetFileInformationByHandle(handle_of(file), FileDispositionInfo, &disposition,
                                    sizeof disposition);
}

BOOL rename_over(const File& file, const std::wstring& name) {
  // FileRenameInfoEx, which MinGW's headers leave out. With POSIX's rules it replaces a file that
  // others have open.
  constexpr auto kRenameWithFlags = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr BOOLEAN kReplaceByPosixRules = 0x3;
  const std::size_t name_bytes = name.size() * sizeof(wchar_t);
  std::vector<std::byte> buffer(sizeof(FILE_RENAME_INFO) + name_bytes);
  auto* rename = reinterpret_cast<FILE_RENAME_INFO*>(buffer.data());
  rename->FileNameLength = static_cast<DWORD>(name_bytes);
  std::ranges::copy(name, static_cast<wchar_t*>(rename->FileName));
  const auto attempt = [&](FILE_INFO_BY_HANDLE_CLASS kind, BOOLEAN flags) {
    rename->ReplaceIfExists = flags;  // The low byte of the flags, too.
    return SetFileInformationByHandle(handle_of(file), kind, rename,
                                      static_cast<DWORD>(buffer.size())) != FALSE;
  };
  // FAT and network drives know only the second.
  return attempt(kRenameWithFlags, kReplaceByPosixRules) || attempt(FileRenameInfo, TRUE);
}

/// Null where the file system has no permissions.
LocalMemory permissions_of(const File& file) {
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  GetSecurityInfo(handle_of(file), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, nullptr, nullptr,
                  nullptr, nullptr, &descriptor);
  return LocalMemory(descriptor);
}

std::error_code create_folder_for_owner(const std::filesystem::path& folder) {
  // Full access for the owner, the system and administrators, and nothing inherited.
  constexpr const wchar_t* kOwnerOnly = L"D:P(A;OICI;FA;;;OW)(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)";
  SECURITY_ATTRIBUTES security{sizeof security, nullptr, FALSE};
  checked(ConvertStringSecurityDescriptorToSecurityDescriptorW(
      kOwnerOnly, SDDL_REVISION_1, &security.lpSecurityDescriptor, nullptr));
  const LocalMemory descriptor(security.lpSecurityDescriptor);
  const std::wstring name = full_name(folder);
  return CreateDirectoryW(name.c_str(), &security) != FALSE ? std::error_code() : last_error();
}

}  // namespace

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)), target_(path_) {
  LocalMemory permissions;
  // Asking to write refuses a file that its owner has made read-only.
  if (const File existing =
          open_handle(path_, FILE_WRITE_DATA | FILE_READ_ATTRIBUTES | READ_CONTROL);
      is_open(existing)) {
    std::error_code ignored;
    if (GetFileType(handle_of(existing)) != FILE_TYPE_DISK || is_directory(path_, ignored)) {
      refuse_irregular();
    }
    permissions = permissions_of(existing);
    target_ = weakly_real_path(path_);
  } else if (const std::error_code error = last_error();
             error != std::errc::no_such_file_or_directory) {
    std::error_code ignored;
    if (is_directory(path_, ignored)) refuse_irregular();
    refuse(error);
  }
  temporary_ = temporary_beside(target_);
  file_ = open_handle(temporary_, GENERIC_READ | GENERIC_WRITE | DELETE, CREATE_NEW,
                      FILE_ATTRIBUTE_NORMAL, permissions.get());
  if (!is_open(*file_)) refuse(last_error());
  has_name_ = set_deleted_on_close(*file_, true) == FALSE;
}

AtomicFile::~AtomicFile() {
  file_.reset();
  if (has_name_) DeleteFileW(full_name(temporary_).c_str());
}

void AtomicFile::reserve(std::uint64_t offset, std::uint64_t bytes) {
  // Less than the file's size would cut it short.
  if (std::cmp_less_equal(offset + bytes, file_->stamp().size)) return;
  FILE_ALLOCATION_INFO room{};
  room.AllocationSize.QuadPart = static_cast<LONGLONG>(offset + bytes);
  if (SetFileInformationByHandle(handle_of(*file_), FileAllocationInfo, &room, sizeof room) ==
          FALSE &&
      GetLastError() == ERROR_DISK_FULL) {
    refuse(last_error());
  }
}

void AtomicFile::commit() {
  // Without the flush, a power cut could keep the rename and lose the content.
  if (FlushFileBuffers(handle_of(*file_)) == FALSE) refuse(last_error());
  if (!has_name_ && set_deleted_on_close(*file_, false) == FALSE) refuse(last_error());
  has_name_ = true;
  const std::wstring name = full_name(target_);
  if (rename_over(*file_, name) == FALSE) refuse(last_error());
  has_name_ = false;
  file_.reset();
}

void create_private_folder(const std::filesystem::path& folder) {
  if (is_directory(folder)) return;
  const std::filesystem::path named = absolute(folder / "").parent_path();
  create_directories(named.parent_path());
  const std::error_code error = create_folder_for_owner(named);
  if (error && !is_directory(folder)) throw std::system_error(error);
}

TemporaryFolder::TemporaryFolder(Medium medium) {
  if (medium == Medium::memory) {
    throw std::system_error(make_error_code(std::errc::not_supported),
                            "Windows has no folder in memory");
  }
  const auto folder = std::filesystem::temp_directory_path() / to_wide("ortlane-" + random_name());
  if (const std::error_code error = create_folder_for_owner(folder)) {
    throw std::system_error(error, from_wide(folder.native()));
  }
  path_ = folder;
}

}  // namespace ortlane::platform
