#include "platform/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>
#include <thread>

#include "core/text.h"
#include "platform/library.h"
#include "platform/process.h"

namespace ortlane::platform {
namespace {

constexpr const char* kParentVariable = "ORTLANE_PARENT_PID";

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (auto& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& overrides) {
  std::vector<std::string> entries;
  for (const auto& [name, value] : overrides) entries.push_back(format("{}={}", name, value));
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (!overrides.contains({*entry, std::strcspn(*entry, "=")})) entries.emplace_back(*entry);
  }
  return entries;
}

}  // namespace

ChildProcess::ChildProcess(std::vector<std::string> command, std::string_view request,
                           std::map<std::string, std::string> variables) {
  if (getauxval(AT_SECURE) != 0) {
    fail(ErrorCode::unavailable, "ortlane starts no process from a set-user-ID program.");
  }
  request_.append(request);
  variables[kParentVariable] = std::to_string(getpid());
  auto entries = environment_with(variables);
  // In the order of their creation, which is safe even if this process has closed 0, 1 and 2.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, request_.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, reply_.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, printed_.descriptor(), STDERR_FILENO);
  // A process group of its own keeps Ctrl-C from the child, and lets us kill its children too.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawn(&process_, command.at(0).c_str(), &actions, &attributes,
                                null_terminated(command).data(), null_terminated(entries).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail(ErrorCode::unavailable, "{} could not be started: {}.", quote(command[0]),
         std::generic_category().message(error));
  }
}

ChildProcess::~ChildProcess() {
  if (wait_for({})) return;
  kill(-process_, SIGKILL);
  while (waitpid(process_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

// Polls, because a library must not change the program's handler of SIGCHLD.
bool ChildProcess::wait_for(std::chrono::milliseconds time) {
  const auto deadline = std::chrono::steady_clock::now() + time;
  while (!ended_) {
    int status = 0;
    const pid_t collected = waitpid(process_, &status, WNOHANG);
    if (collected > 0) status_ = status;
    ended_ = collected != 0;
    if (ended_ || std::chrono::steady_clock::now() >= deadline) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return ended_;
}

std::string ChildProcess::describe_exit() const {
  std::string how = "an unknown status";
  if (status_ && WIFEXITED(*status_)) how = format("status {}", WEXITSTATUS(*status_));
  if (status_ && WIFSIGNALED(*status_)) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc's buffer is the thread's own
    how = format("signal {} ({})", WTERMSIG(*status_), strsignal(WTERMSIG(*status_)));
  }
  constexpr std::int64_t kTailBytes = 300;
  std::string line(kTailBytes, '\0');
  const std::int64_t offset = std::max<std::int64_t>(printed_.stamp().size - kTailBytes, 0);
  line.resize(printed_.read(offset, line.data(), line.size()));
  line.erase(line.find_last_not_of(" \n") + 1);
  line.erase(0, line.rfind('\n') + 1);
  return line.empty() ? how : format("{}, after printing {}", how, quote(line));
}

void answer_parent(const std::function<std::string(std::string_view)>& answer) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // This also catches a parent that died before the call of prctl, and so sent no signal.
  if (environment(kParentVariable) != std::to_string(getppid())) {
    fail(kInvalid, "Only ortlane itself starts this helper process.");
  }
  const rlimit no_core_dump{};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  // What a custom operator prints must not get into the reply.
  const int reply = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  _exit(write_all(reply, answer(read_file("/proc/self/fd/0"))) ? 0 : 1);
}

std::filesystem::path find_helper_program(std::string_view name,
                                          const std::filesystem::path& folder) {
  const auto own_file = own_binary();
  const auto beside = own_file.parent_path() / name;
  const auto installed = (own_file.parent_path() / folder / name).lexically_normal();
  struct stat own{};
  stat(own_file.c_str(), &own);
  for (const auto& program : {beside, installed}) {
    struct stat found{};
    if (stat(program.c_str(), &found) != 0) continue;
    // Anyone can put a program into a folder such as /tmp/bin.
    if (found.st_uid == own.st_uid || found.st_uid == geteuid() || found.st_uid == 0)
      return program;
    fail(ErrorCode::unavailable, "{} is not started, because it belongs to another user than {}.",
         quote(program.string()), quote(own_file.string()));
  }
  fail(ErrorCode::unavailable,
       "The helper program {} is missing. Copy it from the bin folder of ortlane's build or "
       "installation to {}{}.",
       name, quote(beside.string()), installed == beside ? "" : " or " + quote(installed.string()));
}

}  // namespace ortlane::platform
