#include "platform/rerun.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <system_error>

#include "platform/file.h"
#include "platform/process.h"

namespace ortlane::platform {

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

}  // namespace ortlane::platform
