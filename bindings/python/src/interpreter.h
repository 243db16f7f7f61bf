#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <memory>
#include <optional>
#include <utility>

// No thread of ortlane's ever takes the GIL, so none can deadlock with Python or meet an
// interpreter that is shutting down.

namespace ortlane::python {

namespace nb = nanobind;

/// Makes the process wait at exit for the threads that are still inside the library.
void watch_interpreter();

/// Releases the GIL for a scope. A daemon thread that ends the scope during shutdown stops there.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

  /// Runs Python's signal handlers, then `also` with the GIL. Returns whether the wait should end,
  /// as it should when one has raised: that exception is then set.
  bool interrupted(const std::function<void()>& also = nullptr);

 private:
  void release();
  void acquire();

  PyThreadState* state_ = nullptr;
};

template <class Work>
auto without_gil(const Work& work) {
  const WithoutGil released;
  return work();
}

/// A reference that any thread may drop. The object goes when a `WithoutGil` next ends.
std::shared_ptr<void> share(nb::object object);

/// Holds something whose destructor may wait.
template <class T>
class SlowToDestroy {
 public:
  explicit SlowToDestroy(T value) : value_(std::move(value)) {}
  SlowToDestroy(SlowToDestroy&& other) noexcept : value_(std::exchange(other.value_, {})) {}
  SlowToDestroy& operator=(SlowToDestroy&&) = delete;
  ~SlowToDestroy() {
    if (value_) without_gil([&] { value_.reset(); });
  }

  /// For a value that is known not to wait.
  void destroy_with_gil() { value_.reset(); }

  const T& operator*() const { return *value_; }
  const T* operator->() const { return &*value_; }

 private:
  std::optional<T> value_;
};

}  // namespace ortlane::python
