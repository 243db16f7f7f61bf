#include "tune/archive.h"

#include "core/text.h"

namespace ortlane::tune {

void Packer::put(const std::string& text) {
  put(text.size());
  bytes_ += text;
}

void Packer::put(const Tensor& tensor) {
  add(tensor.dtype(), tensor.shape());
  if (tensor.dtype() == DType::string) {
    for (const std::string& text : tensor.values<std::string>()) put(text);
  } else if (tensor.size() > 0) {
    if (!tensor.location().on_host()) fail(kInvalid, "A tensor must be on the host to be sent.");
    bytes_.append(static_cast<const char*>(tensor.data()), tensor.size_bytes());
  }
}

void Packer::put(const Value& value) {
  put(value.kind());
  if (value.kind() == Value::Kind::tensor) put(value.tensor());
  if (value.kind() == Value::Kind::sequence) put(value.items());
  if (value.kind() == Value::Kind::map) add(value.map_keys(), value.map_values());
}

void Unpacker::get(Tensor& tensor) {
  const auto dtype = next<DType>();
  tensor = Tensor::empty(dtype, next<Shape>());
  if (dtype == DType::string) {
    for (std::string& text : tensor.values<std::string>()) get(text);
  } else if (tensor.size() > 0) {
    take(tensor.size_bytes()).copy(static_cast<char*>(tensor.data()), tensor.size_bytes());
  }
}

void Unpacker::get(Value& value) {
  const auto kind = next<Value::Kind>();
  if (kind == Value::Kind::tensor) value = next<Tensor>();
  if (kind == Value::Kind::sequence) value = Value::sequence(next<std::vector<Value>>());
  if (kind == Value::Kind::map) {
    auto [keys, values] = next<std::pair<Tensor, Tensor>>();
    value = Value::map(std::move(keys), std::move(values));
  }
}

std::string_view Unpacker::take(std::size_t bytes) {
  if (bytes > rest_.size()) fail(ErrorCode::runtime, "A message of tuning's is cut short.");
  const std::string_view taken = rest_.substr(0, bytes);
  rest_.remove_prefix(bytes);
  return taken;
}

}  // namespace ortlane::tune
