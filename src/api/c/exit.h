#pragma once

namespace ortlane::c {

/// A call of the C API in flight, which `ortlane_wait_at_exit` makes `exit` wait for.
class Visit {
 public:
  Visit() noexcept;
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit();

  /// Another thread is exiting and may have stopped waiting, so this call must touch nothing.
  bool late() const noexcept { return late_; }
  void refuse_if_late() const;

 private:
  bool late_;
};

/// For handles whose destructors reach into ONNX Runtime or CUDA.
template <class T>
void destroy(T* handle) noexcept {
  if (const Visit visit; !visit.late()) delete handle;
}

}  // namespace ortlane::c
