#include "fuzz/mutator.h"

#include <vector>

#include "onnx/structure.h"

namespace ortlane::fuzz {
namespace {

struct EncodedField {
  wire::Field field;
  std::string_view encoded;
};

/// Empty unless the bytes could be a message.
std::vector<EncodedField> fields_of(std::string_view message) try {
  std::vector<EncodedField> fields;
  wire::for_each_field(message, [&](const wire::Field& field, std::string_view encoded) {
    fields.push_back({field, encoded});
  });
  return fields;
} catch (const Error&) {
  return {};
}

}  // namespace

std::int64_t Mutator::odd_number() {
  if (below(2) == 0) return static_cast<std::int64_t>(below(13)) - 4;
  constexpr unsigned kEdges[] = {6, 8, 16, 31, 32, 40, 62, 63};
  const std::uint64_t near = (std::uint64_t{1} << kEdges[below(std::size(kEdges))]) - below(2);
  return static_cast<std::int64_t>(below(4) == 0 ? -near : near);
}

std::string Mutator::change_bytes(std::string bytes, std::string_view donor) {
  const std::size_t at = below(bytes.size());
  const std::int64_t number = odd_number();
  const std::size_t width = std::size_t{1} << below(4);
  switch (below(6)) {
    case 0: return bytes.erase(at, width);
    case 1: return bytes.insert(at, donor.substr(below(donor.size()), 2 * width));
    case 2: return bytes.replace(at, 1, std::to_string(number));
    case 3:
      return bytes.replace(at / width * width, width, reinterpret_cast<const char*>(&number),
                           width);
    default: return bytes.replace(at, 1, 1, static_cast<char>(below(256)));
  }
}

std::string Mutator::changed(const wire::Field& field, std::string_view donated, int depth) {
  if (field.type != wire::Type::bytes) return wire::integer_field(field.number, odd_number());
  const bool whole = depth > 0 && below(depth > 1 ? 3 : 12) == 0;
  return wire::bytes_field(
      field.number, whole ? std::string(donated) : change_field(field.bytes, donated, depth + 1));
}

std::string Mutator::change_field(std::string_view message, std::string_view donor, int depth) {
  const auto fields = fields_of(message);
  if (fields.empty()) return change_bytes(std::string(message), donor);
  // At the top by size, which nearly always finds a model's graph.
  const std::size_t spot = below(message.size());
  std::size_t index = depth == 0 ? 0 : below(fields.size());
  while (depth == 0 && fields[index].encoded.end() <= message.begin() + spot) ++index;
  const auto& [field, encoded] = fields[index];

  // One of the same number is likely to mean the same: a node, an operator or a value's name.
  const auto others = fields_of(below(2) == 0 || depth > 1 ? donor : message);
  EncodedField other = fields[below(fields.size())];
  for (std::size_t seen = 0; const EncodedField& each : others) {
    if (each.field.number == field.number && below(++seen) == 0) other = each;
  }
  std::string result(message);
  const std::size_t at = encoded.data() - message.data();
  switch (below(depth == 0 ? 40 : 10)) {
    case 0: return result.erase(at, encoded.size());
    case 1: return result.insert(at, other.encoded);
    default: return result.replace(at, encoded.size(), changed(field, other.field.bytes, depth));
  }
}

}  // namespace ortlane::fuzz
