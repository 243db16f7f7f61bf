#include "platform/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <optional>
#include <system_error>
#include <thread>

#include "core/text.h"
#include "platform/linux/descriptors.h"
#include "platform/process.h"

namespace ortlane::platform {
namespace {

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

struct ChildProcess::State {
  File request = File::in_memory();
  File reply = File::in_memory();
  File printed = File::in_memory();
  pid_t process = 0;
  bool ended = false;
  std::optional<int> status;  ///< Empty if the program's own SIGCHLD handling took the status.
};

ChildProcess::ChildProcess(std::vector<std::string> command, std::string_view request,
                           std::map<std::string, std::string> variables)
    : state_(std::make_unique<State>()) {
  if (getauxval(AT_SECURE) != 0) {
    fail(ErrorCode::unavailable, "ortlane starts no process from a set-user-ID program.");
  }
  state_->request.append(request);
  variables[kParentVariable] = std::to_string(getpid());
  auto entries = environment_with(variables);
  // In the order of their creation, which is safe even if this process has closed 0, 1 and 2.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, descriptor_of(state_->request), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, descriptor_of(state_->reply), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, descriptor_of(state_->printed), STDERR_FILENO);
  // A process group of its own keeps Ctrl-C from the child, and lets us kill its children too.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawn(&state_->process, command.at(0).c_str(), &actions, &attributes,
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
  kill(-state_->process, SIGKILL);
  while (waitpid(state_->process, nullptr, 0) < 0 && errno == EINTR) {
  }
}

// Polls, because a library must not change the program's handler of SIGCHLD.
bool ChildProcess::wait_for(std::chrono::milliseconds time) {
  const auto deadline = std::chrono::steady_clock::now() + time;
  while (!state_->ended) {
    int status = 0;
    const pid_t collected = waitpid(state_->process, &status, WNOHANG);
    if (collected > 0) state_->status = status;
    state_->ended = collected != 0;
    if (state_->ended || std::chrono::steady_clock::now() >= deadline) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return state_->ended;
}

std::string ChildProcess::reply() const { return state_->reply.read_from(0); }
std::string ChildProcess::printed() const { return state_->printed.read_from(0); }

std::string ChildProcess::describe_status() const {
  if (!state_->status) return "an unknown status";
  const int status = *state_->status;
  if (WIFEXITED(status)) return format("status {}", WEXITSTATUS(status));
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc's buffer is the thread's own
  return format("signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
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
  File(reply).write(0, answer(read_file("/proc/self/fd/0")));
  _exit(0);
}

}  // namespace ortlane::platform
