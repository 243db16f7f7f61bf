#include "runtime/open_session.h"

#include "device/memory_scope.h"

namespace ortlane {

std::unique_ptr<Session> open_session(const Provider& provider, const Blueprint& blueprint,
                                      const std::shared_ptr<Budget>& budget,
                                      std::optional<StreamHandle> stream) {
  // What the session keeps gets an arena of its own, which goes when it frees the last of that.
  const Scratch own{.budget = budget,
                    .device = std::make_shared<Arena>(budget, Space::device, Arena::Growth::tight)};
  auto session = MemoryScope(own).run([&] { return provider.open(blueprint, stream); });
  own.device->close();
  return session;
}

}  // namespace ortlane
