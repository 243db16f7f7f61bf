#include "schedule/turns.h"

#include <algorithm>

#include "core/errors.h"

namespace ortlane {

Turns::Turn::Turn(std::vector<Turns*> all, const WaitLimit& wait_limit, Aftermath& aftermath)
    : all_(std::move(all)), aftermath_(aftermath) {
  std::list<Ticket> tickets(all_.size());
  std::unique_lock lock(*all_.front()->mutex_);
  for (Turns* turns : all_) {
    tickets.front() = {.holder = this, .wake = &changed_};
    turns->tickets_.splice(turns->tickets_.end(), tickets, tickets.begin());
  }
  const WaitOutcome outcome = wait_within_limit(lock, changed_, wait_limit, [&] {
    return std::ranges::all_of(
        all_, [&](Turns* turns) { return turns->tickets_.front().holder == this; });
  });
  if (outcome == WaitOutcome::ready) return;
  lock.unlock();
  leave();
  check_wait_outcome(outcome);
}

void Turns::Turn::leave() noexcept {
  for (Turns* turns : all_) ignore_errors([&] { turns->leave(this, aftermath_); });
}

void Turns::submit(std::unique_ptr<Job> job, Start start, Aftermath& aftermath) {
  job->completion()->waits_in(weak_from_this());
  {
    const std::lock_guard lock(*mutex_);
    Ticket& ticket =
        tickets_.emplace_back(Ticket{.holder = job->completion().get(), .start = start});
    if (tickets_.size() > 1) ticket.job = std::move(job);
  }
  if (job) start(std::move(job), aftermath);
}

std::function<void(Aftermath&)> Turns::ending(const Job& job) {
  return [self = shared_from_this(), holder = job.completion().get()](Aftermath& aftermath) {
    self->leave(holder, aftermath);
  };
}

void Turns::leave(const void* holder, Aftermath& aftermath) {
  std::unique_lock lock(*mutex_);
  const bool had_turn = tickets_.front().holder == holder;
  tickets_.erase(std::ranges::find(tickets_, holder, &Ticket::holder));
  if (!had_turn || tickets_.empty()) return;
  Ticket& next = tickets_.front();
  if (next.wake != nullptr) next.wake->notify_one();
  auto job = std::move(next.job);
  const Start start = next.start;
  lock.unlock();
  if (job) start(std::move(job), aftermath);
}

bool Turns::withdraw(const Completion& completion) {
  std::unique_lock lock(*mutex_);
  const auto ticket = std::ranges::find(tickets_, &completion, &Ticket::holder);
  if (ticket == tickets_.end() || !ticket->job) return false;
  auto job = std::move(ticket->job);
  lock.unlock();
  Aftermath().settle(std::move(job), error_of(WaitOutcome::interrupted));
  return true;
}

}  // namespace ortlane
