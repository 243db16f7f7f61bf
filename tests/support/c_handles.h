#pragma once

// Owners and checks for tests of the C API.

#include <memory>

#include "api/c/handles.h"
#include "ortlane/ortlane.h"
#include "support/fixture.h"

namespace ortlane::testing {

struct FreeHandle {
  void operator()(ortlane_error* error) const { ortlane_error_free(error); }
  void operator()(ortlane_options* options) const { ortlane_options_free(options); }
  void operator()(ortlane_model* model) const { ortlane_model_free(model); }
  void operator()(ortlane_value* value) const { ortlane_value_free(value); }
  void operator()(ortlane_outputs* outputs) const { ortlane_outputs_free(outputs); }
  void operator()(ortlane_future* future) const { ortlane_future_free(future); }
  void operator()(ortlane_completions* queue) const { ortlane_completions_free(queue); }
  void operator()(ortlane_slot* slot) const { ortlane_slot_free(slot); }
  void operator()(ortlane_sequence* sequence) const { ortlane_sequence_free(sequence); }
  void operator()(ortlane_mark* mark) const { ortlane_mark_free(mark); }
  void operator()(char* text) const { ortlane_text_free(text); }
};

template <class T>
using Owned = std::unique_ptr<T, FreeHandle>;

/// Throws what a C function returned.
inline void check(ortlane_error* returned) {
  if (const Owned<ortlane_error> error{returned}) {
    throw Error(ErrorCode{ortlane_error_code(returned)}, ortlane_error_message(returned));
  }
}

inline AssertionResult refused(ErrorCode code, std::initializer_list<std::string_view> words,
                               ortlane_error* returned) {
  return fails(code, words, [&] { check(returned); });
}

/// Calls a function whose last argument is `out`, and returns what arrives there.
template <class T, class Function, class... Arguments>
T answer(Function function, const Arguments&... arguments) {
  T out{};
  check(function(arguments..., &out));
  return out;
}

template <class T, class Function, class... Arguments>
Owned<T> make(Function function, const Arguments&... arguments) {
  return Owned<T>(answer<T*>(function, arguments...));
}

/// The C API's handles on things from the fixture, which alone can reach the simulated device.
inline Owned<ortlane_model> handle_on(const Model& model) {
  return Owned<ortlane_model>(new ortlane_model(model, {}));
}

inline Owned<ortlane_value> handle_on(const Tensor& tensor) {
  return Owned<ortlane_value>(new ortlane_value(tensor));
}

inline ortlane_input view_of(const char* name, const Tensor& tensor) {
  return {name,
          tensor.data(),
          tensor.size_bytes(),
          tensor.shape().data(),
          tensor.shape().size(),
          static_cast<ortlane_dtype>(tensor.dtype()),
          c::from_location(tensor.location()),
          nullptr};
}

inline ortlane_input sharing(const char* name, const ortlane_value* value) {
  ortlane_input input{};
  input.name = name;
  input.value = value;
  return input;
}

inline ortlane_run_options run_options() {
  ortlane_run_options options{};
  options.size = sizeof options;
  return options;
}

inline Owned<ortlane_outputs> c_run(const Owned<ortlane_model>& model, const ortlane_input& input,
                                    const ortlane_run_options* options = nullptr) {
  return make<ortlane_outputs>(ortlane_model_run, model.get(), &input, 1U, options);
}

/// A host tensor as a C program sees it.
inline Tensor seen(const ortlane_value_info& info) {
  return Tensor::wrap(info.data, DType{info.dtype}, {info.shape, info.shape + info.rank});
}

inline std::uint64_t c_stat(const Owned<ortlane_model>& model, const char* name) {
  return answer<std::uint64_t>(ortlane_model_stat, model.get(), name);
}

}  // namespace ortlane::testing
