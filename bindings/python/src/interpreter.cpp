#include "interpreter.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "log.h"

namespace ortlane::python {
namespace {

struct Dropped {
  PyObject* object;
  Dropped* next;
};

// Without locks, which a fork could leave held.
std::atomic<Dropped*> dropped = nullptr;
std::atomic<int> threads_inside = 0;

void release_dropped() {
  if (dropped.load(std::memory_order_relaxed) == nullptr) return;
  for (Dropped* next = dropped.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Dropped> entry(next);
    next = entry->next;
    Py_DECREF(entry->object);
  }
}

}  // namespace

void watch_interpreter() {
  if (const auto os = nb::module_::import_("os"); nb::hasattr(os, "register_at_fork")) {
    os.attr("register_at_fork")(nb::arg("after_in_child") =
                                    nb::cpp_function([] { threads_inside = 0; }));
  }
  // Or `exit` would destroy ONNX Runtime under a daemon thread's run.
  Py_AtExit([] {
    while (threads_inside > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
}

WithoutGil::WithoutGil() { release(); }

WithoutGil::~WithoutGil() { acquire(); }

void WithoutGil::release() {
  ++threads_inside;
  state_ = PyEval_SaveThread();
}

void WithoutGil::acquire() {
  --threads_inside;
  try {
    PyEval_RestoreThread(state_);
    release_dropped();
    deliver_log();
  } catch (...) {
    // Before 3.14, Python ends a daemon thread by unwinding it, which aborts in a destructor.
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

bool WithoutGil::interrupted(const std::function<void()>& also) {
  if (Py_IsInitialized() == 0) return true;
  acquire();
  try {
    if (PyErr_CheckSignals() == 0 && also) also();
  } catch (nb::python_error& raised) {
    raised.restore();
  }
  const bool raised = PyErr_Occurred() != nullptr;
  release();
  return raised;
}

std::shared_ptr<void> share(nb::object object) {
  auto* entry = new Dropped{object.release().ptr(), nullptr};
  return {entry, [](Dropped* last) {
            last->next = dropped.load();
            while (!dropped.compare_exchange_weak(last->next, last)) {
            }
          }};
}

}  // namespace ortlane::python
