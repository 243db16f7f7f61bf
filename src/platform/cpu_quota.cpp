#include "platform/cpu_quota.h"

#include <cstdint>
#include <fstream>

namespace ortlane::platform {

std::optional<int> cpu_quota() {
  std::int64_t quota_us = 0;
  std::int64_t period_us = 0;
  // Without a limit, version 2 of control groups writes "max", and version 1 writes -1.
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota_us >> period_us)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota_us;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period_us;
  }
  if (quota_us <= 0 || period_us <= 0) return std::nullopt;
  return static_cast<int>(quota_us / period_us);
}

}  // namespace ortlane::platform
