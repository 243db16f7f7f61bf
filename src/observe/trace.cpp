#include "observe/trace.h"

#include <algorithm>
#include <cstdlib>
#include <list>
#include <nlohmann/json.hpp>
#include <system_error>

#include "core/log.h"
#include "core/text.h"
#include "platform/file.h"
#include "platform/lifetime.h"
#include "platform/process.h"

namespace ortlane {
namespace {

// Some viewers stop at the first key that they do not know, so ours comes last.
constexpr std::string_view kTraceStart =
    R"({"traceEvents":[{"ph":"M","name":"process_name","pid":1,"args":{"name":"host"}})";
constexpr std::string_view kTraceEnding = "\n],\"version\":1}\n";
constexpr std::size_t kMaxUnwrittenBytes = std::size_t{64} << 10U;
constexpr std::chrono::seconds kMaxUnwrittenTime(1);

// Viewers group tracks by process, so the host and each device are written as a process. Streams
// are numbered past Linux's threads, and apart on each device, since viewers take such numbers to
// be unique.
constexpr int kHostProcess = 1;
constexpr int kFirstStreamTrack = 1 << 23;
constexpr int kTracksOfDevice = 1 << 16;

int process_of(Location device) { return kHostProcess + 1 + device.index; }

std::string json_text(std::string_view text) { return nlohmann::json(printable(text)).dump(); }

/// Refuses a file that is not a trace, so that a mistyped path cannot overwrite a model or an
/// input.
std::filesystem::path replaceable(const std::filesystem::path& path) {
  constexpr std::string_view kFirstKey = kTraceStart.substr(0, kTraceStart.find(':'));
  if (std::error_code missing;
      is_regular_file(path, missing) &&
      !kFirstKey.starts_with(platform::read_file(path, kFirstKey.size()))) {
    fail(kInvalid, "trace would overwrite {}, which is not a trace. Name another file.",
         quote(path));
  }
  return path;
}

}  // namespace

Trace::Trace(const std::filesystem::path& path)
    : path_(replaceable(path)), file_(path, kTraceEnding) {
  file_.append(kTraceStart);
}

double Trace::microseconds(Clock::time_point time) const {
  return std::chrono::duration<double, std::micro>(time - start_).count();
}

void Trace::add(const Slice& slice) {
  const int thread = platform::thread_id();
  const std::lock_guard lock(mutex_);
  put_slice(slice, kHostProcess, thread);
}

void Trace::add(const Slice& slice, Location device, std::string_view role, StreamHandle stream) {
  const std::lock_guard lock(mutex_);
  put_slice(slice, process_of(device), track_of(device, role, stream));
}

void Trace::add_wait(Clock::time_point begin, Clock::time_point end) {
  const std::lock_guard lock(mutex_);
  ++waits_;
  for (const auto& [phase, time] : {std::pair('b', begin), std::pair('e', end)}) {
    unwritten_ += format(
        "\n"
        R"(,{{"ph":"{}","cat":"queue","name":"queue","id":{},"pid":{},"tid":0,"ts":{:.3f}}})",
        phase, waits_, kHostProcess, microseconds(time));
  }
  write_if_due(end);
}

void Trace::put_slice(const Slice& slice, int process, int track) {
  const double begin = microseconds(slice.begin);
  unwritten_ += format(
      "\n"
      R"(,{{"ph":"X","name":"{}","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},"args":{{"inputs":{}}}}})",
      slice.name, process, track, begin, microseconds(slice.end) - begin, json_text(slice.inputs));
  write_if_due(slice.end);
}

void Trace::put_name(std::string_view of, int process, int track, const std::string& name) {
  unwritten_ += format(
      "\n"
      R"(,{{"ph":"M","name":"{}_name","pid":{},"tid":{},"args":{{"name":"{}"}}}})",
      of, process, track, name);
}

int Trace::track_of(Location device, std::string_view role, StreamHandle stream) {
  auto& tracks = tracks_[device.index];
  if (tracks.empty()) put_name("process", process_of(device), 0, to_string(device));
  const auto found = std::ranges::find_if(
      tracks, [&](const Track& known) { return known.stream == stream && known.role == role; });
  const int track =
      kFirstStreamTrack + device.index * kTracksOfDevice + static_cast<int>(found - tracks.begin());
  if (found != tracks.end()) return track;
  put_name("thread", process_of(device), track,
           format("{} {}", role, std::ranges::count(tracks, role, &Track::role)));
  tracks.push_back({std::string(role), stream});
  return track;
}

void Trace::write_if_due(Clock::time_point now) {
  const bool due = unwritten_.size() >= kMaxUnwrittenBytes || now - written_ >= kMaxUnwrittenTime;
  if (due || platform::exiting()) write();
}

void Trace::write() noexcept {
  try {
    if (!failed_) file_.append(unwritten_);
  } catch (const std::exception& failure) {
    failed_ = true;
    write_log(LogLevel::error, "The trace \"{}\" ends here, since it cannot be written: {}.",
              to_utf8(path_), failure.what());
  }
  unwritten_.clear();
  written_ = Clock::now();
}

void Trace::flush() noexcept {
  const std::lock_guard lock(mutex_);
  write();
}

// The traces that are open in this process: one for each file.

namespace {

class OpenTraces {
 public:
  static OpenTraces& all() {
    // Never destroyed, as models that live until the exit are not. Their traces end with it.
    static auto* const only = [] {
      static_cast<void>(std::atexit([] { all().flush(); }));
      return new OpenTraces;
    }();
    return *only;
  }

  std::shared_ptr<Trace> share(const std::filesystem::path& path) {
    std::unique_lock lock(mutex_);
    auto entry = std::ranges::find_if(entries_, [&](const Entry& open) {
      std::error_code missing;
      return !open.origin.forked() && std::filesystem::equivalent(open.path, path, missing);
    });
    if (entry == entries_.end()) entry = entries_.emplace(entry, std::filesystem::absolute(path));
    ++entry->users;
    lock.unlock();
    // Counted under the lock, so that a file is not opened again while it is being finished.
    return {&entry->trace, [this, entry](Trace* /*trace*/) {
              const std::lock_guard leaving(mutex_);
              if (--entry->users == 0 && !entry->origin.forked()) entries_.erase(entry);
            }};
  }

 private:
  struct Entry {
    explicit Entry(std::filesystem::path file) : path(std::move(file)), trace(path) {}

    std::filesystem::path path;
    Trace trace;
    platform::Origin origin;  ///< A forked child leaves its parent's files alone.
    int users = 0;
  };

  void flush() {
    const std::lock_guard lock(mutex_);
    for (Entry& entry : entries_) {
      if (!entry.origin.forked()) entry.trace.flush();
    }
  }

  platform::ForkSafeMutex mutex_;
  std::list<Entry> entries_;
};

}  // namespace

std::shared_ptr<Trace> Trace::open(const std::filesystem::path& path) try {
  return path.empty() ? nullptr : OpenTraces::all().share(path);
} catch (const std::system_error& failure) {
  const bool no_folder = failure.code() == std::errc::no_such_file_or_directory;
  fail(kInvalid, "The trace {} cannot be written: {}. Set trace to a file that can be.",
       quote(path), no_folder ? "its folder does not exist" : failure.code().message());
}

}  // namespace ortlane
