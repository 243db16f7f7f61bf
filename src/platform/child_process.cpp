#include "platform/child_process.h"

#include <algorithm>

#include "core/text.h"
#include "platform/file.h"
#include "platform/library.h"

namespace ortlane::platform {

std::string ChildProcess::describe_exit() const {
  constexpr std::size_t kTailBytes = 300;
  std::string line = printed();
  line.erase(0, line.size() - std::min(line.size(), kTailBytes));
  line.erase(line.find_last_not_of(" \r\n") + 1);
  line.erase(0, line.rfind('\n') + 1);
  const std::string how = describe_status();
  return line.empty() ? how : format("{}, after printing {}", how, quote(line));
}

std::filesystem::path find_helper_program(std::string_view name,
                                          const std::filesystem::path& folder) {
  const auto own_file = own_binary();
  const std::string file = format("{}{}", name, kIsWindows ? ".exe" : "");
  const auto beside = own_file.parent_path() / path_from_utf8(file);
  const auto installed = (own_file.parent_path() / folder / beside.filename()).lexically_normal();
  for (const auto& program : {beside, installed}) {
    if (!stamp(program)) continue;
    // Anyone can put a program into a folder such as /tmp/bin.
    if (has_trusted_owner(program, own_file)) return program;
    fail(ErrorCode::unavailable, "{} is not started, because it belongs to another user than {}.",
         quote(program), quote(own_file));
  }
  fail(ErrorCode::unavailable,
       "The helper program {} is missing. Copy it from the bin folder of ortlane's build or "
       "installation to {}{}.",
       file, quote(beside), installed == beside ? "" : " or " + quote(installed));
}

}  // namespace ortlane::platform
