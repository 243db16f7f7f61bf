// The same within one process is in platform_test.cpp.
#ifndef _WIN32

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "platform/file.h"
#include "support/fixture.h"

namespace ortlane::testing {
namespace {

TEST(FileLock, AnotherProcessHoldsItsByteUntilItIsKilled) {
  const TemporaryFolder folder;
  const auto file = folder / "lock";
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    platform::FileLock theirs(file, 7);
    if (theirs.try_lock() && write(ends[1], "y", 1) == 1) pause();
    _exit(1);
  }
  close(ends[1]);
  char held = 0;
  EXPECT_EQ(read(ends[0], &held, 1), 1);
  close(ends[0]);

  platform::FileLock ours(file, 7);
  EXPECT_FALSE(ours.try_lock());
  EXPECT_TRUE(platform::FileLock(file, 8).try_lock());
  kill(child, SIGKILL);
  EXPECT_EQ(waitpid(child, nullptr, 0), child);
  EXPECT_TRUE(ours.try_lock());
}

}  // namespace
}  // namespace ortlane::testing

#endif
