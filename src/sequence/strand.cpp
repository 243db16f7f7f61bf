#include "sequence/strand.h"

#include <algorithm>

#include "core/errors.h"
#include "threads/spinning.h"

namespace ortlane {

Strand::Guard::Guard(std::vector<Strand*> all, const WaitLimit& wait_limit,
                     DeferredCallbacks& callbacks)
    : all_(std::move(all)), callbacks_(callbacks) {
  std::list<Ticket> tickets(all_.size());
  std::unique_lock lock(*all_.front()->mutex_);
  for (Strand* strand : all_) {
    tickets.front() = {.holder = this, .wake = &changed_};
    strand->tickets_.splice(strand->tickets_.end(), tickets, tickets.begin());
  }
  const WaitOutcome outcome = wait_within_limit(lock, changed_, wait_limit, [&] {
    return std::ranges::all_of(
        all_, [&](Strand* strand) { return strand->tickets_.front().holder == this; });
  });
  if (outcome == WaitOutcome::ready) return;
  lock.unlock();
  leave();
  check_wait_outcome(outcome);
}

void Strand::Guard::leave() noexcept {
  for (Strand* strand : all_) ignore_errors([&] { strand->leave(this, callbacks_); });
}

void Strand::submit(std::unique_ptr<Job> job, Start start, DeferredCallbacks& callbacks) {
  job->future_state()->waits_in(weak_from_this());
  {
    const auto lock = lock_with_spinning(*mutex_);
    Ticket& ticket =
        tickets_.emplace_back(Ticket{.holder = job->future_state().get(), .start = start});
    if (tickets_.size() > 1) ticket.job = std::move(job);
  }
  if (job) start(std::move(job), callbacks);
}

std::function<void(DeferredCallbacks&)> Strand::ending(const Job& job) {
  return [self = shared_from_this(), holder = job.future_state().get()](
             DeferredCallbacks& callbacks) { self->leave(holder, callbacks); };
}

void Strand::leave(const void* holder, DeferredCallbacks& callbacks) {
  auto lock = lock_with_spinning(*mutex_);
  const bool had_turn = tickets_.front().holder == holder;
  tickets_.erase(std::ranges::find(tickets_, holder, &Ticket::holder));
  if (!had_turn || tickets_.empty()) return;
  Ticket& next = tickets_.front();
  if (next.wake != nullptr) next.wake->notify_one();
  auto job = std::move(next.job);
  const Start start = next.start;
  lock.unlock();
  if (job) start(std::move(job), callbacks);
}

bool Strand::withdraw(const FutureState& future_state) {
  std::unique_lock lock(*mutex_);
  const auto ticket = std::ranges::find(tickets_, &future_state, &Ticket::holder);
  if (ticket == tickets_.end() || !ticket->job) return false;
  auto job = std::move(ticket->job);
  lock.unlock();
  DeferredCallbacks().settle(std::move(job), error_of(WaitOutcome::interrupted));
  return true;
}

}  // namespace ortlane
