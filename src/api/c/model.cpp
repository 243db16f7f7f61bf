#include <utility>

#include "api/c/call.h"
#include "api/c/handles.h"
#include "core/text.h"
#include "ortlane/pipeline.h"

namespace ortlane::c {

PlainSignature::PlainSignature(const Model& model) {
  ports_[ORTLANE_INPUTS] = convert(model.inputs());
  ports_[ORTLANE_OUTPUTS] = convert(model.outputs());
  ports_[ORTLANE_OVERRIDABLE_INITIALIZERS] = convert(model.overridable_initializers());
  ports_[ORTLANE_INTERMEDIATES] = convert(model.intermediates());

  const Metadata& metadata = model.metadata();
  for (const auto& [key, value] : metadata.custom) {
    custom_.push_back({key.c_str(), value.c_str()});
    key_sizes_.push_back(key.size());
    value_sizes_.push_back(value.size());
  }
  metadata_ = {.producer = metadata.producer.c_str(),
               .graph_name = metadata.graph_name.c_str(),
               .domain = metadata.domain.c_str(),
               .description = metadata.description.c_str(),
               .graph_description = metadata.graph_description.c_str(),
               .version = metadata.version,
               .custom = custom_.data(),
               .custom_count = custom_.size(),
               .producer_size = metadata.producer.size(),
               .graph_name_size = metadata.graph_name.size(),
               .domain_size = metadata.domain.size(),
               .description_size = metadata.description.size(),
               .graph_description_size = metadata.graph_description.size(),
               .custom_key_sizes = key_sizes_.data(),
               .custom_value_sizes = value_sizes_.data()};
}

std::vector<ortlane_port> PlainSignature::convert(const std::vector<Port>& ports) {
  std::vector<ortlane_port> converted;
  for (const Port& port : ports) {
    auto& shape = shapes_.emplace_back();
    if (port.shape) {
      for (const auto& [size, name] : *port.shape) shape.push_back({size, name.c_str()});
    }
    converted.push_back({.name = port.name.c_str(),
                         .type = port.type.c_str(),
                         .description = descriptions_.emplace_back(describe(port)).c_str(),
                         .shape = shape.data(),
                         .rank = shape.size(),
                         .kind = static_cast<ortlane_kind>(port.kind),
                         .dtype = static_cast<ortlane_dtype>(port.dtype),
                         .key_dtype = static_cast<ortlane_dtype>(port.key_dtype),
                         .has_shape = port.shape.has_value(),
                         .optional = port.optional});
  }
  return converted;
}

std::span<const ortlane_port> PlainSignature::ports(ortlane_port_role role) const {
  if (role < 0 || std::cmp_greater_equal(role, ports_.size())) {
    fail(ErrorCode::invalid_argument, "{} is not a role of ports, such as ORTLANE_INPUTS.", role);
  }
  return ports_[role];
}

}  // namespace ortlane::c

using namespace ortlane;
using namespace ortlane::c;

struct ortlane_mark {
  std::function<bool()> passed;
};

ortlane_error* ortlane_model_load(const char* path, const ortlane_options* options,
                                  ortlane_model** out) {
  return produce(out, [&] {
    const Options how = to_options(options);
    return new ortlane_model(Model::load(path_from_utf8(text(path, "path")), how), how);
  });
}

ortlane_error* ortlane_model_load_bytes(const void* bytes, size_t size,
                                        const ortlane_options* options, ortlane_model** out) {
  return produce(out, [&] {
    const auto content = array(static_cast<const std::byte*>(bytes), size, "bytes");
    const Options how = to_options(options);
    return new ortlane_model(Model::load_bytes(content, how), how);
  });
}

ortlane_error* ortlane_model_close(const ortlane_model* model) {
  return guard([&] { to_model(model).close(); });
}

void ortlane_model_free(ortlane_model* model) { destroy(model); }

ortlane_error* ortlane_model_ports(const ortlane_model* model, ortlane_port_role role,
                                   const ortlane_port** out, size_t* count) {
  return lend(out, count, [&] { return required(model, "model").signature.ports(role); });
}

ortlane_error* ortlane_model_metadata(const ortlane_model* model, const ortlane_metadata** out) {
  return produce(out, [&] { return &required(model, "model").signature.metadata(); });
}

ortlane_error* ortlane_model_device(const ortlane_model* model, ortlane_location* out) {
  return produce(out, [&] { return from_location(to_model(model).device()); });
}

ortlane_error* ortlane_model_queue_limit(const ortlane_model* model, size_t* max_queue,
                                         ortlane_when_full* when_full) {
  return guard([&] {
    required(max_queue, "max_queue") = required(model, "model").max_queue;
    required(when_full, "when_full") = from_when_full(model->when_full);
  });
}

ortlane_error* ortlane_model_run(const ortlane_model* model, const ortlane_input* inputs,
                                 size_t input_count, const ortlane_run_options* options,
                                 ortlane_outputs** out) {
  return run_call(options, out, [&](const RunOptions& how) {
    return to_model(model).run(to_inputs(inputs, input_count), how);
  });
}

ortlane_error* ortlane_model_submit(const ortlane_model* model, const ortlane_input* inputs,
                                    size_t input_count, const ortlane_run_options* options,
                                    ortlane_future** out) {
  return submit_call(options, out, [&](const RunOptions& how) {
    return to_model(model).submit(to_inputs(inputs, input_count), how);
  });
}

ortlane_error* ortlane_model_buffer(const ortlane_model* model, ortlane_dtype dtype,
                                    const int64_t* shape, size_t rank, ortlane_value** out) {
  return produce(out, [&] {
    return new ortlane_value(to_model(model).buffer(writable(DType{dtype}), to_shape(shape, rank)));
  });
}

ortlane_error* ortlane_model_warm_up(const ortlane_model* model, const ortlane_input* examples,
                                     size_t count, const ortlane_run_options* options) {
  return guard([&] {
    const RunOptions how = to_run_options(options);
    to_model(model).warm_up(to_inputs(examples, count), how);
  });
}

ortlane_error* ortlane_model_warm_up_shapes(const ortlane_model* model,
                                            const ortlane_named_shape* shapes, size_t count,
                                            const ortlane_run_options* options) {
  return guard([&] {
    const RunOptions how = to_run_options(options);
    to_model(model).warm_up_shapes(to_shapes(shapes, count), how);
  });
}

ortlane_error* ortlane_model_mark(const ortlane_model* model, void* stream, ortlane_mark** out) {
  return produce(out, [&] { return new ortlane_mark{to_model(model).mark(stream)}; });
}

ortlane_error* ortlane_mark_passed(const ortlane_mark* mark, bool* out) {
  return produce(out, [&] { return required(mark, "mark").passed(); });
}

void ortlane_mark_free(ortlane_mark* mark) { destroy(mark); }

ortlane_error* ortlane_model_trim(const ortlane_model* model, uint32_t flags) {
  return guard([&] {
    if (flags > ORTLANE_TRIM_PLANS) {
      fail(ErrorCode::invalid_argument, "flags must be 0 or ORTLANE_TRIM_PLANS, not {}.", flags);
    }
    to_model(model).trim({.plans = flags == ORTLANE_TRIM_PLANS});
  });
}

ortlane_error* ortlane_pipeline_new(const ortlane_model* const* models, size_t count,
                                    const ortlane_options* options, ortlane_model** out) {
  return produce(out, [&] {
    std::vector<Model> chain;
    for (const auto* model : array(models, count, "models")) chain.push_back(to_model(model));
    const Options how = to_options(options);
    return new ortlane_model(Pipeline(chain, how), how);
  });
}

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
