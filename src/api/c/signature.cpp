#include "api/c/signature.h"

#include <utility>

#include "core/text.h"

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
