#include "tools/team.h"

#include <algorithm>
#include <utility>

namespace ortlane {

Team::Team(int members) : together_(members), failures_(members) {
  try {
    for (int member = 1; member < members; ++member) {
      threads_.emplace_back([this, member] {
        for (together_.arrive_and_wait(); work_ != nullptr; together_.arrive_and_wait()) {
          work_as(member);
        }
      });
    }
  } catch (const std::exception&) {
    static_cast<void>(together_.arrive(members - std::ssize(threads_)));
    throw;
  }
}

Team::~Team() {
  work_ = nullptr;
  together_.arrive_and_wait();
}

void Team::work_as(int member) {
  try {
    (*work_)(member);
  } catch (const std::exception&) {
    failures_[member] = std::current_exception();
  }
  together_.arrive_and_wait();
}

void Team::run(const std::function<void(int)>& work) {
  work_ = &work;
  std::ranges::fill(failures_, nullptr);
  together_.arrive_and_wait();
  work_as(0);
  for (const auto& failure : failures_) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace ortlane
