#include "platform/process.h"

#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <system_error>

#include "platform/file.h"

namespace ortlane::platform {
namespace {

std::atomic<unsigned> fork_count = 0;
std::atomic<bool> exit_began = false;
std::atomic<void (*)()> exit_hook = nullptr;

void run_exit_hook() {
  if (auto* hook = exit_hook.load()) hook();
}

/// `exit` destroys its thread's thread-local objects before any static one, also before those
/// that a library constructed later than our last `atexit` call.
struct MainThreadSentinel {
  MainThreadSentinel() = default;
  MainThreadSentinel(const MainThreadSentinel&) = delete;
  MainThreadSentinel& operator=(const MainThreadSentinel&) = delete;
  ~MainThreadSentinel() { run_exit_hook(); }
};

}  // namespace

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set one
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::filesystem::path executable_path() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

int core_count() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::max(1, CPU_COUNT(&cores)) : 1;
}

int thread_id() { return gettid(); }

ResidentMemory resident_memory() {
  ResidentMemory memory;
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "VmRSS:") status >> memory.now;
    if (word == "VmHWM:") status >> memory.peak;
    if (word == "RssAnon:") status >> memory.anonymous;
  }
  return {memory.now * 1024, memory.peak * 1024, memory.anonymous * 1024};
}

void reset_resident_peak() { std::ofstream("/proc/self/clear_refs") << 5; }

std::string run_self_again(const std::vector<std::string>& extra) {
  std::vector<std::string> words;
  std::ifstream own("/proc/self/cmdline");
  for (std::string word; std::getline(own, word, '\0');) words.push_back(word);
  words.insert(words.begin() + 2, extra.begin(), extra.end());
  std::vector<char*> arguments;
  for (auto& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  const File output = File::in_memory();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, executable_path().c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category());
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return read_file(output.own_path());
}

bool stderr_is_terminal() { return isatty(STDERR_FILENO) != 0; }

Origin::Origin() : forks_(fork_count) {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { ++fork_count; });
}

bool Origin::forked() const { return forks_ != fork_count.load(std::memory_order_relaxed); }
bool Origin::abandoned() const { return forked() || exiting(); }
bool exiting() { return exit_began.load(std::memory_order_relaxed); }

void watch_exit() {
  if (getpid() == gettid()) {
    [[maybe_unused]] thread_local const MainThreadSentinel sentinel;
  }
  // Each call costs memory for good, and libraries construct their statics on their first uses.
  static std::atomic<int> calls = 0;
  if (calls >= 256) return;
  ++calls;
  static_cast<void>(std::atexit([] {
    run_exit_hook();
    exit_began = true;
  }));
}

void set_exit_hook(void (*hook)()) { exit_hook = hook; }

}  // namespace ortlane::platform
