#include "api/c/call.h"
#include "api/c/model.h"

using namespace ortlane;
using namespace ortlane::c;

struct ortlane_slot {
  explicit ortlane_slot(Slot made) : slot(std::move(made)), inputs(slot.inputs()) {
    for (const Input& input : slot.inputs()) writable(input.tensor().dtype());
  }

  Slot slot;
  Results inputs;
};

namespace {

std::optional<std::int64_t> to_rows(std::int64_t rows) {
  return rows == ORTLANE_ALL_ROWS ? std::nullopt : std::optional(rows);
}

}  // namespace

ortlane_error* ortlane_model_slot(const ortlane_model* model, const ortlane_named_shape* shapes,
                                  size_t count, ortlane_slot** out) {
  return produce(out,
                 [&] { return new ortlane_slot(to_model(model).slot(to_shapes(shapes, count))); });
}

ortlane_error* ortlane_slot_inputs(const ortlane_slot* slot, const ortlane_outputs** out) {
  return produce(out, [&] { return &required(slot, "slot").inputs; });
}

ortlane_error* ortlane_slot_run(const ortlane_slot* slot, int64_t rows,
                                const ortlane_run_options* options, ortlane_outputs** out) {
  return run_call(options, out, [&](const RunOptions& how) {
    return required(slot, "slot").slot.run(to_rows(rows), how);
  });
}

ortlane_error* ortlane_slot_submit(const ortlane_slot* slot, int64_t rows,
                                   const ortlane_run_options* options, ortlane_future** out) {
  return submit_call(options, out, [&](const RunOptions& how) {
    return required(slot, "slot").slot.submit(to_rows(rows), how);
  });
}

void ortlane_slot_free(ortlane_slot* slot) { destroy(slot); }
