// What src/platform promises on every system.

#include <fstream>

#include "core/text.h"
#include "io/numbers.h"
#include "ir/checked.h"
#include "platform/folders.h"
#include "platform/library.h"
#include "platform/library_names.h"
#include "platform/output_files.h"
#include "platform/process.h"
#include "support/fixture.h"
#include "support/model_writer.h"

namespace ortlane::testing {
namespace {

using platform::KnownLibrary;

TEST(Platform, WhatIsSavedToThePathOfAFileInMemoryCanBeReadBack) {
  const std::string content = bytes_of(floats({1'000'000}));
  const auto file = platform::File::written_by(
      [&](const auto& path) { std::ofstream(path, std::ios::binary) << content; });
  EXPECT_EQ(file.read_from(0), content);
  EXPECT_EQ(file.read_from(5, 3), content.substr(5, 3));
  EXPECT_EQ(file.read_from(content.size() + 1), "");
}

TEST(Platform, AWriterOfAFileInMemoryMayFailOrWriteNothing) {
  EXPECT_EQ(platform::File::written_by([](const auto&) {}).stamp().size, 0);
  EXPECT_THROW(platform::File::written_by([](const auto&) { fail(kInvalid, "No."); }), Error);
}

TEST(Platform, AFileIsReplacedWholeWhileItsReaderKeepsTheOldContent) {
  const TemporaryFolder folder;
  write_file(folder / "file", "old");
  // Wine cannot replace a file that is open.
  const auto reader =
      platform::kIsWindows ? std::nullopt : std::optional(platform::File::open(folder / "file"));
  platform::AtomicFile(folder / "file").write("never committed");
  platform::AtomicFile next(folder / "file");
  next.write("new");
  EXPECT_EQ(platform::read_file(folder / "file"), "old");
  next.commit();
  EXPECT_EQ(platform::read_file(folder / "file"), "new");
  if (reader) {
    EXPECT_EQ(reader->read_from(0), "old");
  }
  EXPECT_EQ(platform::entries_starting(folder / "", "").size(), 1U);
}

TEST(Platform, APathThatIsNotUtf8IsKeptOrRefused) {
  if (platform::kIsWindows) {
    EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"not UTF-8"}, [] { path_from_utf8("\xff"); }));
  } else {
    EXPECT_EQ(to_utf8(path_from_utf8("\xff")), "\xff");
  }
}

TEST(Platform, OneByteOfAFileHasOneHolderOfItsLock) {
  const TemporaryFolder folder;
  platform::FileLock second(folder / "lock", 7);
  {
    platform::FileLock first(folder / "lock", 7);
    EXPECT_TRUE(first.try_lock());
    EXPECT_FALSE(second.try_lock());
    EXPECT_TRUE(platform::FileLock(folder / "lock", 8).try_lock());
  }
  EXPECT_TRUE(second.try_lock());
}

TEST(Platform, NvidiasLibrariesHaveTheSystemsNames) {
  const std::string nvrtc = platform::library_name(KnownLibrary::nvrtc, 13);
  EXPECT_EQ(nvrtc, platform::kIsWindows ? "nvrtc64_130_0.dll" : "libnvrtc.so.13");
  EXPECT_EQ(platform::major_version_in(nvrtc, KnownLibrary::nvrtc), 13);
  EXPECT_TRUE(platform::is_nvidia_library(nvrtc));
  EXPECT_FALSE(platform::major_version_in(platform::library_name(KnownLibrary::cublas_lt, 13),
                                          KnownLibrary::cublas));
  EXPECT_FALSE(platform::is_nvidia_library(platform::library_name(KnownLibrary::cuda_driver)));
}

TEST(Platform, AProgramsLibrariesAreReadFromItsFile) {
  const auto names = platform::needed_libraries(platform::executable_path());
  EXPECT_EQ(std::ranges::count(names, platform::kIsWindows ? "KERNEL32.dll" : "libc.so.6"), 1);
  EXPECT_TRUE(platform::needed_libraries(model_file("affine")).empty());
}

TEST(Platform, NumbersAreExactWithoutALongDouble) {
  for (const std::int64_t value : {INT64_MIN, INT64_MIN + 1, std::int64_t{-1}, INT64_MAX,
                                   (std::int64_t{1} << 53) + 1, (std::int64_t{1} << 62) - 1}) {
    EXPECT_EQ(io::Number(value).as_integer<std::int64_t>(), value);
    EXPECT_EQ(io::describe_number(value, DType::int64), std::to_string(value));
  }
  EXPECT_EQ(io::Number(UINT64_MAX).as_integer<std::uint64_t>(), UINT64_MAX);
  EXPECT_LT(io::Number(INT64_MAX), io::Number(0x1p63));
  EXPECT_EQ(io::Number(INT64_MIN), io::Number(-0x1p63));
}

TEST(Platform, OverflowIsSeenWithoutTheCompilersHelp) {
  EXPECT_EQ(ir::checked_add(INT64_MAX, -1), INT64_MAX - 1);
  EXPECT_EQ(ir::checked_multiply(-2, std::int64_t{1} << 62), INT64_MIN);
  EXPECT_FALSE(ir::checked_add(INT64_MAX, 1));
  EXPECT_FALSE(ir::checked_subtract(0, INT64_MIN));
  EXPECT_FALSE(ir::checked_multiply(-1, INT64_MIN));
  EXPECT_FALSE(ir::checked_multiply(INT64_MIN, -1));
  EXPECT_FALSE(ir::checked_multiply(std::int64_t{1} << 32, std::int64_t{1} << 32));
}

}  // namespace
}  // namespace ortlane::testing
