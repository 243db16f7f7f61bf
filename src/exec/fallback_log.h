#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "ortlane/report.h"

namespace ortlane {

/// The reasons for eager runs, for the report. It keeps the first few subjects.
class FallbackLog {
 public:
  /// Returns whether the subject has been added.
  bool note(const std::string& subject, const std::string& reason) {
    const std::lock_guard lock(mutex_);
    if (reasons_.size() >= kMaxSubjects && !reasons_.contains(subject)) return false;
    return reasons_.insert_or_assign(subject, reason).second;
  }

  void withdraw(const std::string& subject) {
    const std::lock_guard lock(mutex_);
    reasons_.erase(subject);
  }

  void append_to(std::vector<Fallback>& fallbacks) const {
    const std::lock_guard lock(mutex_);
    for (const auto& [subject, reason] : reasons_) fallbacks.push_back({subject, reason});
  }

 private:
  static constexpr std::size_t kMaxSubjects = 32;

  mutable std::mutex mutex_;
  std::map<std::string, std::string> reasons_;
};

}  // namespace ortlane
