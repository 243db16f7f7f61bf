#include "requests.h"

#include <nanobind/stl/vector.h>

#include <chrono>
#include <mutex>
#include <vector>

#include "sockets.h"

namespace ortlane::python {
namespace {

/// Carries the numbers of finished requests from the library's threads to a Python thread. That
/// waits on a socket, in Python, so that under gevent it blocks only its own greenlet.
class Mailbox {
 public:
  /// The ends of a connected pair, which holds one byte while there are tickets.
  Mailbox(Socket reading, Socket writing) : reading_(reading), writing_(writing) {}

  Socket fileno() const { return reading_; }

  void post(std::uint64_t ticket) {
    const std::lock_guard lock(mutex_);
    tickets_.push_back(ticket);
    if (tickets_.size() == 1) send(writing_, "!", 1, 0);
  }

  std::vector<std::uint64_t> take_all() {
    const std::lock_guard lock(mutex_);
    if (char byte = 0; !tickets_.empty()) recv(reading_, &byte, 1, 0);
    return std::exchange(tickets_, {});
  }

 private:
  Socket reading_;
  Socket writing_;
  std::mutex mutex_;
  std::vector<std::uint64_t> tickets_;
};

bool wait_for(const Request& self, double seconds) {
  const auto time =
      std::chrono::duration_cast<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds));
  return without_gil([&] { return self.future->wait_for(time); });
}

}  // namespace

void bind_requests(nb::module_& module) {
  nb::class_<Mailbox>(module, "Mailbox")
      .def("fileno", &Mailbox::fileno)
      .def("take_all", &Mailbox::take_all);
  // Never destroyed: a thread waits on it until the process ends, and workers post during exit.
  module.def(
      "open_mailbox", [](Socket reading, Socket writing) { return new Mailbox(reading, writing); },
      nb::rv_policy::reference);

  nb::class_<Request>(module, "Request")
      .def("wait_for", wait_for)
      .def("cancel",
           [](const Request& self) { return without_gil([&] { return self.future->cancel(); }); })
      .def("results", [](const Request& self) { return self.call.results(self.future->get()); })
      .def("post_when_done", [](const Request& self, Mailbox* mailbox, std::uint64_t ticket) {
        self.future->on_done([mailbox, ticket](const Future&) { mailbox->post(ticket); });
      });
}

}  // namespace ortlane::python
