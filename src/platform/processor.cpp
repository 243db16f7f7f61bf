#include "platform/processor.h"

#include <fstream>

namespace ortlane::platform {

std::string processor_kind() {
  std::string kind;
  // Reading /proc/cpuinfo can wake every core.
  std::getline(std::ifstream("/sys/devices/system/cpu/modalias"), kind);
  return kind;
}

}  // namespace ortlane::platform
