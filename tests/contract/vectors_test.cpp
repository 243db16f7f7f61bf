// The cases that every language passes. tests/vectors/README.md has their format.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>

#include "support/fixture.h"

namespace ortlane::testing {
namespace {

struct Case {
  std::string name;
  std::string model;
  double tolerance = 0;
  Options options{};
  Inputs inputs{};
  std::vector<Output> outputs{};
};

class Manifest {
 public:
  explicit Manifest(const std::filesystem::path& path) : file_(path) {
    if (word() != "ortlane-vectors" || word() != "1") throw std::runtime_error("Unknown format");
  }

  std::optional<Case> next_case() {
    if (word() != "case") return std::nullopt;
    Case read{word(), word(), std::stod(word())};
    for (std::string record = word(); record != "end"; record = word()) {
      const std::string name = word();
      if (record == "input") {
        read.inputs.emplace_back(name, value());
      } else if (record == "output") {
        read.outputs.push_back({name, value()});
      } else if (const std::string second = word(); record == "option") {
        read.options.set(name, second);
      } else {
        read.options.set(name, second, word());
      }
    }
    return read;
  }

 private:
  std::string word() {
    std::string text;
    file_ >> text;
    return text;
  }

  std::string bytes() {
    const std::string digits = word();
    std::string content;
    for (std::size_t at = 1; at < digits.size(); at += 2) {
      content += static_cast<char>(std::stoi(digits.substr(at, 2), nullptr, 16));
    }
    return content;
  }

  Tensor tensor() {
    const DType dtype = parse_dtype(word()).value();
    Shape shape(std::stoul(word()));
    for (auto& size : shape) size = std::stol(word());
    if (dtype != DType::string) return Tensor::copy_of({bytes().data(), dtype, shape});
    Tensor strings = Tensor::empty(dtype, shape);
    for (auto& element : strings.values<std::string>()) element = bytes();
    return strings;
  }

  Value value() {
    const std::string kind = word();
    if (kind == "none") return {};
    if (kind == "tensor") return tensor();
    std::vector<Value> parts(kind == "map" ? 2 : std::stoul(word()));
    for (auto& part : parts) part = value();
    return kind == "map" ? Value::map(parts[0].tensor(), parts[1].tensor())
                         : Value::sequence(parts);
  }

  std::ifstream file_;
};

bool matches(const Tensor& got, const Tensor& wanted, double tolerance) {
  if (got.dtype() != wanted.dtype() || got.shape() != wanted.shape()) return false;
  if (got.dtype() == DType::string) {
    return std::ranges::equal(got.values<std::string>(), wanted.values<std::string>());
  }
  if (got.dtype() == DType::float32 && tolerance > 0) {
    return std::ranges::equal(got.values<float>(), wanted.values<float>(), [&](float a, float b) {
      return std::abs(a - b) <= tolerance * (1 + std::abs(b));
    });
  }
  return got.size() == 0 || std::memcmp(got.data(), wanted.data(), got.size_bytes()) == 0;
}

bool matches(const Value& got, const Value& wanted, double tolerance) {
  if (got.kind() != wanted.kind()) return false;
  switch (got.kind()) {
    case Value::Kind::tensor: return matches(got.tensor(), wanted.tensor(), tolerance);
    case Value::Kind::map:
      return matches(got.map_keys(), wanted.map_keys(), 0) &&
             matches(got.map_values(), wanted.map_values(), tolerance);
    case Value::Kind::sequence:
      return std::ranges::equal(got.items(), wanted.items(), [&](const Value& a, const Value& b) {
        return matches(a, b, tolerance);
      });
    case Value::Kind::none: break;
  }
  return true;
}

void expect_answers(const Outputs& got, const Case& wanted) {
  ASSERT_EQ(got.size(), wanted.outputs.size());
  for (std::size_t index = 0; index < got.size(); ++index) {
    const auto& [name, value] = wanted.outputs[index];
    EXPECT_EQ(got.at(index).name, name);
    EXPECT_TRUE(matches(got.at(index).value, value, wanted.tolerance)) << name;
  }
}

TEST_P(Contract, TheSharedVectorsMatchPlainOnnxRuntime) {
  Manifest manifest(built_file("vectors/manifest.txt"));
  int cases = 0;
  for (; const auto each = manifest.next_case(); ++cases) {
    SCOPED_TRACE(each->name);
    try {
      const auto source = ModelSource::from_file(built_file("vectors/" + each->model));
      Options options = each->options;
      options.lanes = 1;  // One graph shows as much as eight.
      const Model model = load(source, options);
      expect_answers(model.run(each->inputs), *each);
      model.warm_up(each->inputs);
      expect_answers(model.submit(each->inputs).get(), *each);
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  }
  EXPECT_GE(cases, 80);
}

}  // namespace
}  // namespace ortlane::testing
