#include "tune/serialization.h"

#include <cstring>
#include <nlohmann/json.hpp>

#include "core/option_fields.h"
#include "core/text.h"
#include "ortlane/postprocess.h"

namespace ortlane {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DimensionRange, min, opt, max)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Preprocessor, name, settings, choices)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Postprocessor, name, settings, choices)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Output, name, value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TuningTrial, settings, seconds, failure)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TuningReport, inputs, settings, speedup, trials)
}  // namespace ortlane

namespace ortlane::tune {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, model, options, samples, callers, best, candidate)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkerRequest, library_version, package_folders, trial)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrialError, code, message, ort_status)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrialOutcome, error, samples, best_seconds, candidate_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileFingerprint, stamp, hash)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoredTuning, files, report)

namespace {

constexpr int kFormatVersion = 3;

// A tree type with its own serializer, so that the conversions below apply to no other JSON.
template <class T, class = void>
struct Serializer : nlohmann::adl_serializer<T> {};
using Tree = nlohmann::basic_json<std::map, std::vector, std::string, bool, std::int64_t,
                                  std::uint64_t, double, std::allocator, Serializer>;

template <class T>
struct Serializer<std::optional<T>> {
  static void to_json(Tree& tree, const std::optional<T>& value) {
    if (value) tree = *value;
  }
  static void from_json(const Tree& tree, std::optional<T>& value) {
    value = tree.is_null() ? std::nullopt : std::optional(tree.get<T>());
  }
};

template <>
struct Serializer<std::chrono::nanoseconds> {
  static void to_json(Tree& tree, std::chrono::nanoseconds time) { tree = time.count(); }
  static void from_json(const Tree& tree, std::chrono::nanoseconds& time) {
    time = std::chrono::nanoseconds(tree.get<std::int64_t>());
  }
};

template <>
struct Serializer<Tensor> {
  static void to_json(Tree& tree, const Tensor& tensor) {
    if (!tensor.location().on_host()) fail(kInvalid, "A tensor must be on the host to be sent.");
    tree = {{"dtype", tensor.dtype()}, {"shape", tensor.shape()}};
    if (tensor.dtype() == DType::string) {
      for (const auto& text : tensor.values<std::string>()) tree["strings"].push_back(text);
    } else if (tensor.size() > 0) {
      const auto* bytes = static_cast<const std::uint8_t*>(tensor.data());
      tree["bytes"] = Tree::binary(std::vector(bytes, bytes + tensor.size_bytes()));
    }
  }
  static void from_json(const Tree& tree, Tensor& tensor) {
    tensor = Tensor::empty(tree.at("dtype").get<DType>(), tree.at("shape").get<Shape>());
    if (tensor.dtype() == DType::string) {
      std::size_t index = 0;
      for (auto& text : tensor.values<std::string>()) tree.at("strings").at(index++).get_to(text);
    } else if (tensor.size() > 0) {
      const auto& bytes = tree.at("bytes").get_binary();
      if (bytes.size() != tensor.size_bytes()) fail(ErrorCode::runtime, "A tensor is cut short.");
      std::memcpy(tensor.data(), bytes.data(), bytes.size());
    }
  }
};

template <>
struct Serializer<Value> {
  static void to_json(Tree& tree, const Value& value) {
    if (value.kind() == Value::Kind::tensor) tree["tensor"] = value.tensor();
    if (value.kind() == Value::Kind::map) tree["map"] = {value.map_keys(), value.map_values()};
    if (value.kind() == Value::Kind::sequence) tree["sequence"] = value.items();
  }
  static void from_json(const Tree& tree, Value& value) {
    if (tree.contains("tensor")) value = tree["tensor"].get<Tensor>();
    if (tree.contains("map"))
      value = std::apply(Value::map, tree["map"].get<std::pair<Tensor, Tensor>>());
    if (tree.contains("sequence"))
      value = Value::sequence(tree["sequence"].get<std::vector<Value>>());
  }
};

template <>
struct Serializer<Sample> {
  static void to_json(Tree& tree, const Sample& sample) {
    std::vector<Output> inputs;
    for (const Input& input : sample.inputs) inputs.push_back({input.name(), input.value()});
    tree = {{"inputs", inputs},
            {"expected", std::vector(sample.expected.begin(), sample.expected.end())}};
  }
  static void from_json(const Tree& tree, Sample& sample) {
    for (const auto& [name, value] : tree.at("inputs").get<std::vector<Output>>()) {
      sample.inputs.emplace_back(name, value);
    }
    sample.expected = Outputs(tree.at("expected").get<std::vector<Output>>());
  }
};

template <>
struct Serializer<Options> {
  static void to_json(Tree& tree, const Options& options) {
    for_each_option([&](const auto& field) { tree[field.info.name] = options.*field.member; });
  }
  static void from_json(const Tree& tree, Options& options) {
    for_each_option(
        [&](const auto& field) { tree.at(field.info.name).get_to(options.*field.member); });
  }
};

}  // namespace

template <class T>
std::string to_cbor(const T& value) {
  Tree tree{{"version", kFormatVersion}};
  tree["value"] = value;
  std::string bytes;
  Tree::to_cbor(tree, bytes);
  return bytes;
}

template <class T>
T from_cbor(std::string_view bytes) try {
  const Tree tree = Tree::from_cbor(bytes);
  if (tree.at("version") != kFormatVersion) {
    fail(ErrorCode::runtime, "Tuning's data comes from another version of ortlane.");
  }
  return tree.at("value").get<T>();
} catch (const Tree::exception& failure) {
  fail(ErrorCode::runtime, "Tuning's data is damaged or cut short: {}", printable(failure.what()));
}

template std::string to_cbor(const WorkerRequest&);
template std::string to_cbor(const TrialOutcome&);
template std::string to_cbor(const StoredTuning&);
template std::string to_cbor(const Options&);
template WorkerRequest from_cbor(std::string_view);
template TrialOutcome from_cbor(std::string_view);
template StoredTuning from_cbor(std::string_view);

}  // namespace ortlane::tune
