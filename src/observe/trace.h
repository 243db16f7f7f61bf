#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "core/non_copyable.h"
#include "core/request.h"
#include "platform/output_files.h"

namespace ortlane {

/// A file in Chrome's trace format, written as it grows. Any thread may add to it. If a write
/// fails, that is logged and the trace ends there.
class Trace : NonCopyable {
 public:
  /// All who name a file at the same time share it, and it is complete when the last lets go or
  /// the process exits. Null for an empty path. Throws if the file cannot be written, or holds
  /// something other than a trace.
  static std::shared_ptr<Trace> open(const std::filesystem::path& path);

  explicit Trace(const std::filesystem::path& path);
  ~Trace() { flush(); }

  struct Slice {
    const char* name = "";
    Clock::time_point begin;
    Clock::time_point end;
    std::string_view inputs{};  ///< It may hold any bytes.
  };

  /// On the calling thread's track.
  void add(const Slice& slice);
  /// On a stream's track, which is named for its role and numbered.
  void add(const Slice& slice, Location device, std::string_view role, StreamHandle stream);
  /// A request's wait. Waits overlap, so the viewer finds tracks for them.
  void add_wait(Clock::time_point begin, Clock::time_point end);
  void flush() noexcept;

 private:
  double microseconds(Clock::time_point time) const;
  /// These need the lock.
  void put_slice(const Slice& slice, int process, int track);
  void put_name(std::string_view of, int process, int track, const std::string& name);
  int track_of(Location device, std::string_view role, StreamHandle stream);
  void write_if_due(Clock::time_point now);
  void write() noexcept;

  std::filesystem::path path_;
  Clock::time_point start_ = Clock::now();
  std::mutex mutex_;
  platform::GrowingFile file_;
  std::string unwritten_;
  Clock::time_point written_ = start_;
  bool failed_ = false;
  std::uint64_t waits_ = 0;

  struct Track {
    std::string role;
    StreamHandle stream;
  };
  std::map<int, std::vector<Track>> tracks_;  ///< By the device's index.
};

}  // namespace ortlane

/// Ranges for NVIDIA's profilers, in the domain "ortlane".
namespace ortlane::nvtx {

/// Whether a profiler has started this process.
bool is_watched();

/// Ranges nest on each thread.
void begin_range(const char* name) noexcept;
void end_range() noexcept;

}  // namespace ortlane::nvtx
