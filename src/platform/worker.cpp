#include "platform/worker.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>
#include <span>
#include <system_error>
#include <thread>

#include "core/text.h"
#include "platform/library.h"
#include "platform/process.h"
#include "platform/write_all.h"

namespace ortlane::platform {
namespace {

constexpr std::string_view kWorkerName = "ortlane-worker";

/// The mailbox, which is the worker's standard input, holds the request and then the reply. Each
/// has one of these before it.
struct Envelope {
  std::int64_t sender = 0;
  std::uint64_t bytes = 0;
};

bool post(int mailbox, std::string_view letter) {
  const Envelope envelope{getpid(), letter.size()};
  return write_all(mailbox, {reinterpret_cast<const char*>(&envelope), sizeof envelope}) &&
         write_all(mailbox, letter);
}

std::optional<std::string> collect(const File& mailbox, std::size_t offset, Envelope& envelope) {
  if (mailbox.read(offset, &envelope, sizeof envelope) != sizeof envelope) return std::nullopt;
  offset += sizeof envelope;
  if (envelope.bytes != mailbox.stamp().size - offset) return std::nullopt;
  std::string letter(envelope.bytes, '\0');
  mailbox.read(offset, letter.data(), letter.size());
  return letter;
}

/// The program or shared library that holds this code, as the dynamic loader has it.
class OwnImage {
 public:
  OwnImage() {
    Dl_info info{};
    dladdr1(&kWorkerName, &info, reinterpret_cast<void**>(&map_), RTLD_DL_LINKMAP);
    header_ = static_cast<const ElfW(Ehdr)*>(info.dli_fbase);
  }

  bool is_program() const { return *map_->l_name == '\0'; }
  bool starts_at(void (*entry)()) const {
    return map_->l_addr + header_->e_entry == reinterpret_cast<std::uintptr_t>(entry);
  }

  /// Absolute, also if it was opened by a relative name from another working folder.
  std::filesystem::path library_path() const {
    std::array<char, PATH_MAX> folder{};
    dlinfo(map_, RTLD_DI_ORIGIN, folder.data());
    return folder.data() / std::filesystem::path(map_->l_name).filename();
  }

  std::span<Initializer* const> initializers() const {
    std::uintptr_t first = 0;
    std::size_t bytes = 0;
    for (const ElfW(Dyn)* entry = map_->l_ld; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_INIT_ARRAY) first = map_->l_addr + entry->d_un.d_ptr;
      if (entry->d_tag == DT_INIT_ARRAYSZ) bytes = entry->d_un.d_val;
    }
    return {reinterpret_cast<Initializer* const*>(first), bytes / sizeof(Initializer*)};
  }

 private:
  link_map* map_ = nullptr;
  const ElfW(Ehdr) * header_ = nullptr;
};

/// The program may have found what `library` needs, such as libstdc++, by a path of its own.
std::string search_path_for(const std::filesystem::path& library) {
  std::vector<std::string> folders;
  if (const auto given = environment("LD_LIBRARY_PATH")) folders.push_back(*given);
  for (const auto& name : needed_libraries(library)) {
    if (const auto needed = Library::loaded(name)) folders.push_back(needed->path().parent_path());
  }
  return join(folders, ":");
}

struct Command {
  std::string file;
  std::vector<std::string> arguments{std::string(kWorkerName)};
};

Command command_for(const WorkerEntries& entries) {
  if (getauxval(AT_SECURE) != 0) {
    fail(ErrorCode::unavailable, "ortlane starts no process from a set-user-ID program.");
  }
  const OwnImage image;
  if (image.is_program() && std::ranges::count(image.initializers(), entries.program) > 0) {
    return {"/proc/self/exe"};
  }
  if (image.is_program() || !image.starts_at(entries.library)) {
    fail(ErrorCode::unavailable,
         "ortlane is linked into {}, which it cannot start as a process. Link libortlane.so.",
         quote(library_containing(&kWorkerName).string()));
  }
  const auto library = image.library_path();
  return {Library::loaded(LD_SO).value().path(),
          {std::string(kWorkerName), "--library-path", search_path_for(library), library}};
}

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (auto& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

pid_t spawn(Command command, std::vector<std::string> variables, int mailbox, int printed) {
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  const auto arguments = null_terminated(command.arguments);
  const auto all_variables = null_terminated(variables);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, mailbox, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, printed, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, printed, STDERR_FILENO);
  // In a group of its own it misses the terminal's Ctrl-C, and takes its children with it.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t process = 0;
  const int error = posix_spawn(&process, command.file.c_str(), &actions, &attributes,
                                arguments.data(), all_variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail(ErrorCode::unavailable, "{} could not be started: {}.", quote(command.file),
         std::generic_category().message(error));
  }
  return process;
}

std::string last_line(const File& file) {
  constexpr std::int64_t kMostBytes = 300;
  std::string tail(kMostBytes, '\0');
  const std::int64_t offset = std::max<std::int64_t>(file.stamp().size - kMostBytes, 0);
  tail.resize(file.read(offset, tail.data(), tail.size()));
  tail.erase(tail.find_last_not_of(" \n") + 1);
  return tail.substr(tail.rfind('\n') + 1);
}

}  // namespace

Worker::Worker(const WorkerEntries& entries, std::string_view request,
               std::vector<std::string> variables)
    : reply_offset_(sizeof(Envelope) + request.size()) {
  if (!post(mailbox_.descriptor(), request)) {
    throw std::system_error(errno, std::generic_category());
  }
  process_ = spawn(command_for(entries), std::move(variables), mailbox_.descriptor(),
                   printed_.descriptor());
}

Worker::~Worker() {
  if (wait_for({})) return;
  kill(-process_, SIGKILL);
  while (waitpid(process_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

// It polls, because the program's signal handlers are not ours to change.
bool Worker::wait_for(std::chrono::milliseconds time) {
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

std::optional<std::string> Worker::reply() const {
  Envelope envelope;
  return collect(mailbox_, reply_offset_, envelope);
}

std::string Worker::how_it_ended() const {
  std::string how = "an unknown status";
  if (status_ && WIFEXITED(*status_)) how = format("status {}", WEXITSTATUS(*status_));
  if (status_ && WIFSIGNALED(*status_)) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc's buffer is the thread's own
    how = format("signal {} ({})", WTERMSIG(*status_), strsignal(WTERMSIG(*status_)));
  }
  const std::string line = last_line(printed_);
  return line.empty() ? how : format("{}, after printing {}", how, quote(line));
}

bool started_as_worker(int count, char** arguments) {
  // Whoever starts a privileged program chooses its name too.
  return count == 1 && arguments[0] == kWorkerName && getauxval(AT_SECURE) == 0;
}

void serve_as_worker(Initializer* caller, std::string (*answer)(std::string_view)) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, kWorkerName.data());  // NOLINT(bugprone-suspicious-stringview-data-usage)
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);

  auto remaining = OwnImage().initializers();
  if (caller != nullptr) remaining = {std::ranges::find(remaining, caller) + 1, remaining.end()};
  std::array<char*, 1> no_arguments{};
  for (Initializer* initializer : remaining) initializer(0, no_arguments.data(), environ);

  Envelope envelope;
  const auto request = collect(File::open("/proc/self/fd/0"), 0, envelope);
  // A parent that died before the call of prctl has sent no signal.
  const bool wanted = request && envelope.sender == getppid();
  _exit(wanted && post(STDIN_FILENO, answer(*request)) ? 0 : 1);
}

}  // namespace ortlane::platform
