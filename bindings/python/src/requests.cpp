#include "requests.h"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>

namespace ortlane::python {
namespace {

/// Carries the numbers of finished requests from the library's threads to a Python thread.
class Mailbox {
 public:
  void post(std::uint64_t ticket) {
    const std::lock_guard lock(mutex_);
    tickets_.push_back(ticket);
    posted_.notify_one();
  }

  std::uint64_t take() {
    const WithoutGil released(WithoutGil::AtExit::leave_it);
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [&] { return !tickets_.empty(); });
    const std::uint64_t ticket = tickets_.front();
    tickets_.pop_front();
    return ticket;
  }

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::uint64_t> tickets_;
};

bool wait_for(const Request& self, double seconds) {
  const auto time =
      std::chrono::duration_cast<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds));
  return without_gil([&] { return self.future->wait_for(time); });
}

}  // namespace

void bind_requests(nb::module_& module) {
  nb::class_<Mailbox>(module, "Mailbox").def("take", &Mailbox::take);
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
