#include "runtime/session_pool.h"

#include "device/memory_scope.h"

namespace ortlane {
namespace {

// A plain session with one caller has its own set of handles, and the set of that thread.
constexpr std::size_t kPlainHandleSets = 2;
// More runs at once than this only contend for the driver's locks.
constexpr std::size_t kMaxPooledSessions = 8;

std::unique_ptr<Session> open_in_own_arena(const Provider& provider, const SessionSpec& spec,
                                           const std::shared_ptr<MemoryBudget>& budget,
                                           std::optional<StreamHandle> stream) {
  // What the session keeps gets an arena of its own, which goes when it frees the last of that.
  const Scratch own{
      .budget = budget,
      .device = std::make_shared<Arena>(budget, MemoryKind::device, Arena::Growth::tight)};
  auto session = MemoryScope(own).run([&] { return provider.open(spec, stream); });
  own.device->close();
  return session;
}

std::unique_ptr<HandleReservation> reserve_handles(const Provider& provider,
                                                   const std::shared_ptr<MemoryBudget>& budget,
                                                   std::size_t sets, Need need) {
  const std::size_t bytes = provider.handle_bytes();
  return std::make_unique<HandleReservation>(
      budget, sets * bytes, need == Need::essential ? kPlainHandleSets * bytes : 0);
}

/// A session that queues its work on the caller's stream, or else on one of its own.
class SessionOnStream final : public Session {
 public:
  SessionOnStream(const Provider& provider, const SessionSpec& spec,
                  const std::shared_ptr<MemoryBudget>& budget, Need need,
                  std::optional<StreamHandle> stream)
      : handles_(reserve_handles(provider, budget, 1, need)) {
    if (!stream) stream = own_stream_.emplace(budget->device()).handle();
    session_ = open_in_own_arena(provider, spec, budget, stream);
  }

  const Signature& signature() const override { return session_->signature(); }
  Placement placement() const override { return session_->placement(); }
  void enqueue(const Request& request) override { session_->enqueue(request); }
  std::vector<Value> run(const Request& request) override { return session_->run(request); }

 private:
  std::unique_ptr<HandleReservation> handles_;
  std::optional<Stream> own_stream_;
  std::unique_ptr<Session> session_;
};

std::unique_ptr<Session> open_for_threads(const Provider& provider, const SessionSpec& spec,
                                          const std::shared_ptr<MemoryBudget>& budget, Need need) {
  auto handles = reserve_handles(provider, budget, kPlainHandleSets, need);
  return with_bounded_threads(open_in_own_arena(provider, spec, budget, {}), std::move(handles),
                              budget, provider.handle_bytes());
}

}  // namespace

std::unique_ptr<Session> open_session(const Provider& provider, const SessionSpec& spec,
                                      const std::shared_ptr<MemoryBudget>& budget,
                                      std::optional<StreamHandle> stream) {
  if (provider.device() == nullptr) return open_in_own_arena(provider, spec, budget, {});
  if (!stream) return open_for_threads(provider, spec, budget, Need::essential);
  return std::make_unique<SessionOnStream>(provider, spec, budget, Need::optional, stream);
}

std::unique_ptr<Session> open_for_eager_runs(const Provider& provider, const SessionSpec& spec,
                                             const std::shared_ptr<MemoryBudget>& budget,
                                             Need need) {
  const auto start = Clock::now();
  auto first = std::make_unique<SessionOnStream>(provider, spec, budget, need, std::nullopt);
  if (needs_single_session(first->placement().nodes)) {
    first.reset();
    return open_for_threads(provider, spec, budget, need);
  }
  const auto open_another = [&provider, spec, budget]() -> std::unique_ptr<Session> {
    if (!budget->can_spare(provider.handle_bytes())) return nullptr;
    return std::make_unique<SessionOnStream>(provider, spec, budget, Need::optional, std::nullopt);
  };
  return session_pool(std::move(first), open_another, {kMaxPooledSessions, Clock::now() - start});
}

}  // namespace ortlane
