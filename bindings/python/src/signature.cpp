#include "signature.h"

#include "arrays.h"
#include "text.h"

namespace ortlane::python {
namespace {

nb::object describe_dimension(const Dimension& dimension) {
  if (dimension.size >= 0) return nb::int_(dimension.size);
  if (dimension.name.empty()) return nb::none();
  return to_str(dimension.name);
}

nb::object describe_shape(const Port& port) {
  if (!port.shape) return nb::none();
  nb::list sizes;
  for (const Dimension& dimension : *port.shape) sizes.append(describe_dimension(dimension));
  return nb::tuple(sizes);
}

}  // namespace

nb::list describe_ports(const std::vector<Port>& ports) {
  nb::list described;
  for (const Port& port : ports) {
    nb::dict fields;
    fields["name"] = to_str(port.name);
    fields["type"] = to_str(port.type);
    fields["kind"] = to_str(to_string(port.kind));
    fields["dtype"] = numpy_dtype(port.dtype);
    fields["key_dtype"] = numpy_dtype(port.key_dtype);
    fields["shape"] = describe_shape(port);
    fields["optional"] = port.optional;
    described.append(fields);
  }
  return described;
}

nb::dict describe_metadata(const Metadata& metadata) {
  nb::dict custom;
  for (const auto& [key, value] : metadata.custom) custom[to_str(key)] = to_str(value);
  nb::dict fields;
  fields["producer"] = to_str(metadata.producer);
  fields["graph_name"] = to_str(metadata.graph_name);
  fields["domain"] = to_str(metadata.domain);
  fields["description"] = to_str(metadata.description);
  fields["graph_description"] = to_str(metadata.graph_description);
  fields["version"] = metadata.version;
  fields["custom"] = custom;
  return fields;
}

}  // namespace ortlane::python
