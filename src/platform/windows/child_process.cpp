#include "platform/child_process.h"

#include <io.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cwchar>
#include <future>

#include "core/text.h"
#include "platform/process.h"
#include "platform/windows/win32.h"

namespace ortlane::platform {
namespace {

struct Pipe {
  Pipe() {
    HANDLE read = nullptr;
    HANDLE write = nullptr;
    checked(CreatePipe(&read, &write, nullptr, 0));
    reading.reset(read);
    writing.reset(write);
  }

  OwnedHandle reading;
  OwnedHandle writing;
};

bool send(HANDLE pipe, std::string_view bytes) {
  constexpr std::size_t kBlockBytes = std::size_t{1} << 20U;
  for (DWORD sent = 0; !bytes.empty(); bytes.remove_prefix(sent)) {
    const auto size = static_cast<DWORD>(std::min(bytes.size(), kBlockBytes));
    if (WriteFile(pipe, bytes.data(), size, &sent, nullptr) == FALSE) return false;
  }
  return true;
}

std::shared_future<std::string> collect(OwnedHandle pipe) {
  return std::async(std::launch::async, [pipe = std::move(pipe)] { return drain(pipe.get()); });
}

/// The line that `CommandLineToArgvW` splits into `words`. It takes backslashes literally, except
/// before a quotation mark.
std::wstring command_line(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) {
    line += line.empty() ? "\"" : " \"";
    std::size_t backslashes = 0;
    for (const char letter : word) {
      if (letter == '"') line.append(backslashes + 1, '\\');
      backslashes = letter == '\\' ? backslashes + 1 : 0;
      line += letter;
    }
    line.append(backslashes, '\\') += '"';
  }
  return to_wide(line);
}

/// This process's environment with `overrides`, as `CreateProcessW` takes it.
std::wstring environment_block(const std::map<std::string, std::string>& overrides) {
  const auto before = [](const std::wstring& one, const std::wstring& other) {
    return CompareStringOrdinal(one.c_str(), -1, other.c_str(), -1, TRUE) == CSTR_LESS_THAN;
  };
  std::map<std::wstring, std::wstring, decltype(before)> variables;
  for (const auto& [name, value] : overrides) variables.emplace(to_wide(name), to_wide(value));
  const std::unique_ptr<wchar_t, decltype(&FreeEnvironmentStringsW)> own(GetEnvironmentStringsW(),
                                                                         FreeEnvironmentStringsW);
  for (const wchar_t* at = own.get(); *at != L'\0'; at += std::wcslen(at) + 1) {
    const std::wstring entry = at;
    const std::size_t equals = entry.find(L'=', 1);  // A name may start with one.
    variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  std::wstring block;
  for (const auto& [name, value] : variables) block += name + L'=' + value + L'\0';
  return block;
}

/// A job whose processes are killed when its last handle is closed, as by this process's end.
OwnedHandle create_job() {
  OwnedHandle job(CreateJobObjectW(nullptr, nullptr));
  checked(job != nullptr);
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags =
      JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
  checked(SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits,
                                  sizeof limits));
  return job;
}

/// The process inherits only `streams`. A hidden console of its own keeps Ctrl-C from it.
OwnedHandle start_process(const std::vector<std::string>& command, std::wstring environment,
                          std::array<HANDLE, 3> streams, HANDLE job) {
  for (HANDLE stream : streams) {
    checked(SetHandleInformation(stream, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT));
  }
  SIZE_T bytes = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &bytes);
  std::vector<std::byte> memory(bytes);
  STARTUPINFOEXW start{};
  start.lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(memory.data());
  checked(InitializeProcThreadAttributeList(start.lpAttributeList, 1, 0, &bytes));
  const std::unique_ptr<std::remove_pointer_t<LPPROC_THREAD_ATTRIBUTE_LIST>,
                        decltype(&DeleteProcThreadAttributeList)>
      attributes(start.lpAttributeList, DeleteProcThreadAttributeList);
  checked(UpdateProcThreadAttribute(attributes.get(), 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                    static_cast<void*>(streams.data()), sizeof streams, nullptr,
                                    nullptr));
  start.StartupInfo.cb = sizeof start;
  start.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
  start.StartupInfo.hStdInput = streams[0];
  start.StartupInfo.hStdOutput = streams[1];
  start.StartupInfo.hStdError = streams[2];

  constexpr DWORD kFlags = EXTENDED_STARTUPINFO_PRESENT | CREATE_UNICODE_ENVIRONMENT |
                           CREATE_NO_WINDOW | CREATE_SUSPENDED;
  const std::wstring program = full_name(path_from_utf8(command.at(0)));
  std::wstring line = command_line(command);
  PROCESS_INFORMATION started{};
  checked(CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, TRUE, kFlags,
                         environment.data(), nullptr, &start.StartupInfo, &started));
  OwnedHandle process(started.hProcess);
  const OwnedHandle thread(started.hThread);
  if (AssignProcessToJobObject(job, process.get()) == FALSE) {
    const std::error_code error = last_error();
    TerminateProcess(process.get(), 1);
    throw std::system_error(error);
  }
  ResumeThread(thread.get());
  return process;
}

}  // namespace

/// A thread serves each pipe, so that neither process waits for the other. They end with the job.
struct ChildProcess::State {
  std::future<void> request;
  std::shared_future<std::string> reply;
  std::shared_future<std::string> printed;
  OwnedHandle process;
  OwnedHandle job;  ///< Closed first.
};

ChildProcess::ChildProcess(std::vector<std::string> command, std::string_view request,
                           std::map<std::string, std::string> variables)
    : state_(std::make_unique<State>()) {
  variables[kParentVariable] = std::to_string(GetCurrentProcessId());
  try {
    Pipe input;
    Pipe output;
    Pipe errors;
    state_->job = create_job();
    state_->process = start_process(
        command, environment_block(variables),
        {input.reading.get(), output.writing.get(), errors.writing.get()}, state_->job.get());
    state_->request = std::async(std::launch::async, [pipe = std::move(input.writing),
                                                      bytes = std::string(request)]() mutable {
      send(pipe.get(), bytes);
      pipe.reset();
    });
    state_->reply = collect(std::move(output.reading));
    state_->printed = collect(std::move(errors.reading));
  } catch (const std::system_error& failure) {
    fail(ErrorCode::unavailable, "{} could not be started: {}.", quote(command[0]),
         failure.code().message());
  }
}

ChildProcess::~ChildProcess() {
  TerminateJobObject(state_->job.get(), 1);
  WaitForSingleObject(state_->process.get(), INFINITE);
}

bool ChildProcess::wait_for(std::chrono::milliseconds time) {
  if (WaitForSingleObject(state_->process.get(), static_cast<DWORD>(time.count())) ==
      WAIT_TIMEOUT) {
    return false;
  }
  TerminateJobObject(state_->job.get(), 1);  // Its own children would keep the pipes open.
  return true;
}

std::string ChildProcess::reply() const { return state_->reply.get(); }
std::string ChildProcess::printed() const { return state_->printed.get(); }

std::string ChildProcess::describe_status() const {
  constexpr DWORD kFirstException = 0x80000000;
  DWORD status = 0;
  GetExitCodeProcess(state_->process.get(), &status);
  return status < kFirstException ? format("status {}", status) : format("exception {:#x}", status);
}

void answer_parent(const std::function<std::string(std::string_view)>& answer) {
  HANDLE input = GetStdHandle(STD_INPUT_HANDLE);
  if (!environment(kParentVariable) || GetFileType(input) != FILE_TYPE_PIPE) {
    fail(kInvalid, "Only ortlane itself starts this helper process.");
  }
  // A crash must not open a dialog or send a report.
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
  // What a custom operator prints must not get into the reply.
  HANDLE self = GetCurrentProcess();
  HANDLE reply = nullptr;
  checked(DuplicateHandle(self, GetStdHandle(STD_OUTPUT_HANDLE), self, &reply, 0, FALSE,
                          DUPLICATE_SAME_ACCESS));
  static_cast<void>(_dup2(_fileno(stderr), _fileno(stdout)));
  SetStdHandle(STD_OUTPUT_HANDLE, GetStdHandle(STD_ERROR_HANDLE));
  TerminateProcess(self, send(reply, answer(drain(input))) ? 0 : 1);
  std::abort();
}

}  // namespace ortlane::platform
