#include "requests.h"

#include <nanobind/stl/vector.h>
#include <sys/eventfd.h>

#include <cerrno>
#include <chrono>
#include <mutex>
#include <system_error>
#include <vector>

namespace ortlane::python {
namespace {

/// Carries the numbers of finished requests from the library's threads to a Python thread. That
/// waits on a descriptor, in Python, so that under gevent it blocks only its own greenlet.
class Mailbox {
 public:
  Mailbox() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
  }

  /// Readable while there are tickets.
  int fileno() const { return descriptor_; }

  void post(std::uint64_t ticket) {
    const std::lock_guard lock(mutex_);
    tickets_.push_back(ticket);
    if (tickets_.size() == 1) eventfd_write(descriptor_, 1);
  }

  std::vector<std::uint64_t> take_all() {
    const std::lock_guard lock(mutex_);
    eventfd_t count = 0;
    eventfd_read(descriptor_, &count);
    return std::exchange(tickets_, {});
  }

 private:
  int descriptor_;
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
  module.def("open_mailbox", [] { return new Mailbox; }, nb::rv_policy::reference);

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
