#include "api/c/call.h"
#include "api/c/handles.h"

using namespace ortlane;
using namespace ortlane::c;

struct ortlane_sequence {
  Sequence sequence;
};

namespace {

const Sequence& to_sequence(const ortlane_sequence* sequence) {
  return required(sequence, "sequence").sequence;
}

}  // namespace

ortlane_error* ortlane_model_sequence(const ortlane_model* model, const ortlane_input* start,
                                      size_t count, ortlane_sequence** out) {
  return produce(
      out, [&] { return new ortlane_sequence{to_model(model).sequence(to_inputs(start, count))}; });
}

ortlane_error* ortlane_model_run_sequences(const ortlane_model* model,
                                           const ortlane_sequence* const* sequences,
                                           size_t sequence_count, const ortlane_input* inputs,
                                           size_t input_count, const ortlane_run_options* options,
                                           ortlane_outputs** out) {
  return run_call(options, out, [&](const RunOptions& how) {
    std::vector<Sequence> stepping;
    for (const auto* sequence : array(sequences, sequence_count, "sequences")) {
      stepping.push_back(to_sequence(sequence));
    }
    return to_model(model).run_sequences(stepping, to_inputs(inputs, input_count), how);
  });
}

ortlane_error* ortlane_sequence_run(const ortlane_sequence* sequence, const ortlane_input* inputs,
                                    size_t input_count, const ortlane_run_options* options,
                                    ortlane_outputs** out) {
  return run_call(options, out, [&](const RunOptions& how) {
    return to_sequence(sequence).run(to_inputs(inputs, input_count), how);
  });
}

ortlane_error* ortlane_sequence_submit(const ortlane_sequence* sequence,
                                       const ortlane_input* inputs, size_t input_count,
                                       const ortlane_run_options* options, ortlane_future** out) {
  return submit_call(options, out, [&](const RunOptions& how) {
    return to_sequence(sequence).submit(to_inputs(inputs, input_count), how);
  });
}

ortlane_error* ortlane_sequence_state(const ortlane_sequence* sequence, ortlane_outputs** out) {
  return produce(out, [&] { return new Results(to_sequence(sequence).state()); });
}

ortlane_error* ortlane_sequence_fork(const ortlane_sequence* sequence, ortlane_sequence** out) {
  return produce(out, [&] { return new ortlane_sequence{to_sequence(sequence).fork()}; });
}

ortlane_error* ortlane_sequence_reset(const ortlane_sequence* sequence, const ortlane_input* state,
                                      size_t count) {
  return guard([&] { to_sequence(sequence).reset(to_inputs(state, count)); });
}

ortlane_error* ortlane_sequence_close(const ortlane_sequence* sequence) {
  return guard([&] { to_sequence(sequence).close(); });
}

void ortlane_sequence_free(ortlane_sequence* sequence) { destroy(sequence); }
