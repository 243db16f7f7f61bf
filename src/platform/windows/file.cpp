#include "platform/file.h"

#include <algorithm>
#include <future>

#include "platform/windows/win32.h"

namespace ortlane::platform {
namespace {

constexpr std::size_t kMaxTransferBytes = std::size_t{1} << 30U;

OVERLAPPED at_offset(std::uint64_t offset) {
  OVERLAPPED position{};
  position.Offset = static_cast<DWORD>(offset);
  position.OffsetHigh = static_cast<DWORD>(offset >> 32U);
  return position;
}

std::uint64_t joined(DWORD high, DWORD low) { return std::uint64_t{high} << 32U | low; }

/// Windows counts tenths of a microsecond from 1601.
std::int64_t unix_nanoseconds(LARGE_INTEGER time) {
  constexpr std::int64_t kTicksBefore1970 = 116'444'736'000'000'000;
  return std::clamp<std::int64_t>(time.QuadPart - kTicksBefore1970, 0, INT64_MAX / 100) * 100;
}

BY_HANDLE_FILE_INFORMATION information_of(const File& file) {
  BY_HANDLE_FILE_INFORMATION information{};
  checked(GetFileInformationByHandle(handle_of(file), &information));
  return information;
}

File must_be_open(File file) {
  if (!is_open(file)) throw std::system_error(last_error());
  return file;
}

/// A file's owner. `sid` is null where the file system has none.
struct Owner {
  explicit Owner(const std::filesystem::path& file) {
    PSECURITY_DESCRIPTOR descriptor = nullptr;
    GetNamedSecurityInfoW(full_name(file).c_str(), SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION, &sid,
                          nullptr, nullptr, nullptr, &descriptor);
    memory.reset(descriptor);
  }

  PSID sid = nullptr;
  LocalMemory memory;
};

}  // namespace

std::optional<FileStamp> stamp(const std::filesystem::path& file) try {
  const File opened = open_handle(file, FILE_READ_ATTRIBUTES);
  return is_open(opened) ? std::optional(opened.stamp()) : std::nullopt;
} catch (const std::system_error&) {
  return std::nullopt;  // A device.
}

std::filesystem::path real_path(const std::filesystem::path& path, std::error_code& error) {
  const File file = open_handle(path, FILE_READ_ATTRIBUTES);
  std::wstring name;
  if (is_open(file)) {
    name = get_text([&](wchar_t* to, DWORD size) {
      return GetFinalPathNameByHandleW(handle_of(file), to, size, VOLUME_NAME_DOS);
    });
  }
  error = name.empty() ? last_error() : std::error_code();
  if (name.starts_with(LR"(\\?\UNC\)")) return name.replace(0, 7, L"\\");
  return name.starts_with(LR"(\\?\)") ? name.substr(4) : name;
}

bool has_trusted_owner(const std::filesystem::path& file, const std::filesystem::path& trusted) {
  const Owner found(file);
  const Owner like(trusted);
  if (found.sid == nullptr) return like.sid == nullptr;
  BOOL is_this_user = FALSE;
  CheckTokenMembership(nullptr, found.sid, &is_this_user);
  return is_this_user != FALSE || (like.sid != nullptr && EqualSid(found.sid, like.sid) != FALSE) ||
         IsWellKnownSid(found.sid, WinBuiltinAdministratorsSid) != FALSE ||
         IsWellKnownSid(found.sid, WinLocalSystemSid) != FALSE;
}

File File::open(const std::filesystem::path& path) {
  File file = must_be_open(open_handle(path, GENERIC_READ));
  if (GetFileType(handle_of(file)) != FILE_TYPE_DISK) {
    throw std::system_error(make_error_code(std::errc::invalid_seek));
  }
  if ((information_of(file).dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    throw std::system_error(make_error_code(std::errc::is_a_directory));
  }
  return file;
}

File File::create(const std::filesystem::path& path) {
  // Windows would say only that access is denied.
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    throw std::system_error(make_error_code(std::errc::is_a_directory));
  }
  return must_be_open(open_handle(path, GENERIC_WRITE, CREATE_ALWAYS, FILE_ATTRIBUTE_NORMAL));
}

File File::in_memory() {
  File file(kNoHandle);
  file.content_ = std::make_unique<std::string>();
  return file;
}

// Only a pipe has a path and no place on a disk.
File File::written_by(const std::function<void(const std::filesystem::path&)>& write) {
  constexpr DWORD kBufferBytes = 1U << 20U;
  const std::wstring name = LR"(\\.\pipe\ortlane-)" + to_wide(random_name());
  const File pipe = must_be_open(
      adopt(CreateNamedPipeW(name.c_str(), PIPE_ACCESS_INBOUND | FILE_FLAG_FIRST_PIPE_INSTANCE,
                             PIPE_REJECT_REMOTE_CLIENTS, 1, 0, kBufferBytes, 0, nullptr)));
  auto received = std::async(std::launch::async, [&] {
    ConnectNamedPipe(handle_of(pipe), nullptr);
    return drain(handle_of(pipe));
  });
  std::exception_ptr failure;
  try {
    write(name);
  } catch (...) {
    failure = std::current_exception();
  }
  // Ends the reader's wait if `write` never opened the pipe, and fails if it did.
  adopt(CreateFileW(name.c_str(), GENERIC_WRITE, 0, nullptr, OPEN_EXISTING, 0, nullptr));
  File file = in_memory();
  *file.content_ = received.get();
  if (failure) std::rethrow_exception(failure);
  return file;
}

File::~File() {
  if (handle_ != kNoHandle) CloseHandle(handle_of(*this));
}

std::optional<File> File::reopen_direct() const {
  if (content_) return std::nullopt;
  File direct =
      adopt(ReOpenFile(handle_of(*this), GENERIC_READ, kShareAll, FILE_FLAG_NO_BUFFERING));
  return is_open(direct) ? std::optional(std::move(direct)) : std::nullopt;
}

std::size_t File::read(std::uint64_t offset, void* to, std::size_t bytes) const {
  if (content_) {
    return offset < content_->size() ? content_->copy(static_cast<char*>(to), bytes, offset) : 0;
  }
  std::size_t done = 0;
  while (done < bytes) {
    const auto wanted = static_cast<DWORD>(std::min(bytes - done, kMaxTransferBytes));
    OVERLAPPED position = at_offset(offset + done);
    DWORD got = 0;
    if (ReadFile(handle_of(*this), static_cast<char*>(to) + done, wanted, &got, &position) ==
        FALSE) {
      checked(GetLastError() == ERROR_HANDLE_EOF);
    }
    done += got;
    if (got < wanted) break;
  }
  return done;
}

void File::write(std::uint64_t offset, std::string_view bytes) const {
  if (content_) {
    if (offset > content_->size()) resize(offset);
    content_->replace(offset, bytes.size(), bytes);
    return;
  }
  for (std::size_t done = 0; done < bytes.size();) {
    const auto wanted = static_cast<DWORD>(std::min(bytes.size() - done, kMaxTransferBytes));
    OVERLAPPED position = at_offset(offset + done);
    DWORD written = 0;
    checked(WriteFile(handle_of(*this), &bytes[done], wanted, &written, &position));
    done += written;
  }
}

void File::resize(std::uint64_t bytes) const {
  if (content_) return content_->resize(bytes);
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = static_cast<LONGLONG>(bytes);
  checked(SetFileInformationByHandle(handle_of(*this), FileEndOfFileInfo, &end, sizeof end));
}

FileStamp File::stamp() const {
  if (content_) return {.size = std::ssize(*content_)};
  const BY_HANDLE_FILE_INFORMATION file = information_of(*this);
  FILE_BASIC_INFO times{};
  checked(GetFileInformationByHandleEx(handle_of(*this), FileBasicInfo, &times, sizeof times));
  // FAT has no time of change.
  const std::int64_t modified = unix_nanoseconds(times.LastWriteTime);
  const std::int64_t changed = unix_nanoseconds(times.ChangeTime);
  return {file.dwVolumeSerialNumber, joined(file.nFileIndexHigh, file.nFileIndexLow),
          static_cast<std::int64_t>(joined(file.nFileSizeHigh, file.nFileSizeLow)), modified,
          changed != 0 ? changed : modified};
}

File::Attributes File::attributes() const {
  if (content_) return {};
  const BY_HANDLE_FILE_INFORMATION file = information_of(*this);
  // A write may set the archive bit, and must not pass for a change of attributes.
  return {file.dwFileAttributes & FILE_ATTRIBUTE_READONLY, 0, 0, file.nNumberOfLinks};
}

bool File::has_writer() const {
  if (content_) return false;
  const File unshared =
      adopt(ReOpenFile(handle_of(*this), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, 0));
  return !is_open(unshared) && GetLastError() == ERROR_SHARING_VIOLATION;
}

bool File::is_cold() const { return false; }

// Windows drops a file's cached pages when it is opened for unbuffered reads.
void File::drop_from_page_cache() const { reopen_direct(); }

bool has_nvidia_fs() { return false; }

FileLock::FileLock(const std::filesystem::path& file, std::uint64_t byte)
    : file_(must_be_open(open_handle(file, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS,
                                     FILE_FLAG_OPEN_REPARSE_POINT))),
      byte_(byte) {}

// Closing the file would unlock it too, but not at once.
FileLock::~FileLock() {
  OVERLAPPED position = at_offset(byte_);
  UnlockFileEx(handle_of(file_), 0, 1, 0, &position);
}

bool FileLock::try_lock() {
  constexpr DWORD kAloneAndNow = LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY;
  OVERLAPPED position = at_offset(byte_);
  if (LockFileEx(handle_of(file_), kAloneAndNow, 0, 1, 0, &position) != FALSE) return true;
  checked(GetLastError() == ERROR_LOCK_VIOLATION);
  return false;
}

}  // namespace ortlane::platform
