// The traces that are open in this process: one for each file.

#include <algorithm>
#include <cstdlib>
#include <list>
#include <system_error>

#include "core/text.h"
#include "observe/trace.h"
#include "platform/fork.h"
#include "platform/lifetime.h"

namespace ortlane {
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
       quote(path.string()), no_folder ? "its folder does not exist" : failure.code().message());
}

}  // namespace ortlane
