#include "platform/resident.h"

#include <fstream>
#include <string>

namespace ortlane::platform {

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

}  // namespace ortlane::platform
