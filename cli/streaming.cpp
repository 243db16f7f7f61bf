#include "streaming.h"

#include <nlohmann/json.hpp>

#include "console.h"
#include "core/shapes.h"
#include "core/storage.h"
#include "core/text.h"
#include "io/formats.h"
#include "platform/memory.h"
#include "platform/process.h"

namespace ortlane {
namespace {

RowSource source_of(const io::OpenTensor& given, DType dtype, std::size_t axis,
                    std::vector<std::string>& notes) {
  const auto converted = [name = given.name, from_text = given.from_text, dtype](
                             const Tensor& tensor, std::vector<std::string>& said) {
    return convert_input({name, tensor, from_text}, dtype, said);
  };
  if (axis == 0 && given.read_rows) {
    converted(given.read_rows(0), notes);
    return {given.name, [converted, read = given.read_rows](std::int64_t, std::int64_t rows) {
              std::vector<std::string> said_already;
              return converted(read(rows), said_already);
            }};
  }
  notes.push_back(format("Input {} is held in memory: {}.", quote(given.name),
                         axis > 0 ? format("its rows are on axis {}", axis)
                                  : "only .npy and .npz files in C order can be read in parts"));
  return {given.name, [whole = converted(given.read_all(), notes), axis](std::int64_t first,
                                                                         std::int64_t rows) {
            return take_rows(whole, axis, first, rows);
          }};
}

/// Sends each output to the file, the summary, or both, and buffers only what cannot be streamed.
class StreamedOutputs final : public OutputSink {
 public:
  explicit StreamedOutputs(const RunArguments& arguments)
      : prints_values_(arguments.json && !arguments.output_file),
        summarizes_(!prints_values_ && (arguments.json || !arguments.output_file)) {
    if (arguments.output_file) file_.emplace(*arguments.output_file);
  }

  void declare(const std::string& name, DType dtype, const Shape& shape) override {
    Kept& output = outputs_.emplace_back(Kept{name, TensorDigest(dtype, shape)});
    // A .npy file pads every string to the longest, which is known only after the last batch.
    if (prints_values_ || (file_ && dtype == DType::string)) {
      output.whole = Tensor::empty(dtype, shape);
    } else if (file_) {
      output.entry = file_->reserve(name, dtype, shape);
    }
  }

  void write(std::size_t index, std::int64_t first_element, const Tensor& values) override {
    Kept& output = outputs_[index];
    if (summarizes_) output.digest.add(first_element, values);
    if (output.entry) file_->write(*output.entry, first_element, values);
    if (!output.whole) return;
    copy_elements(values.view(), flat_part(*output.whole, first_element,
                                           static_cast<std::int64_t>(values.size())));
  }

  Summary finish() {
    Summary summary;
    for (const auto& [name, digest, entry, whole] : outputs_) {
      if (file_ && whole) file_->add(name, *whole);
      prints_values_ ? summary.add(name, Value(*whole)) : summary.add(name, digest);
    }
    if (file_) file_->finish();
    return summary;
  }

 private:
  struct Kept {
    std::string name;
    TensorDigest digest;
    std::optional<std::size_t> entry{};
    std::optional<Tensor> whole{};
  };

  bool prints_values_;
  bool summarizes_;
  std::optional<io::NpzWriter> file_;
  std::vector<Kept> outputs_;
};

}  // namespace

std::optional<RowStream> plan_stream(const Model& model, const RunArguments& arguments,
                                     GivenTensors& given, std::vector<std::string>& notes) {
  const BatchingReport batching = model.report().batching;
  for (const Port& port : model.overridable_initializers()) {
    const auto axis = arguments.options.batch_axis.find(port.name);
    const bool has_rows = axis != arguments.options.batch_axis.end() && axis->second;
    if (has_rows && given.contains(port.name)) return std::nullopt;
  }
  std::vector<const Port*> with_rows;
  std::optional<std::int64_t> rows;
  bool agreed = true;
  for (const Port& port : model.inputs()) {
    if (!batching.axes.contains(port.name)) continue;
    const std::size_t axis = batching.axes.at(port.name);
    const auto tensor = given.find(port.name);
    // The call itself will report what is wrong with these inputs.
    if (tensor == given.end() || axis >= tensor->second.shape.size()) return std::nullopt;
    const std::int64_t own = tensor->second.shape[axis];
    agreed &= own == rows.value_or(own);
    rows = std::max(own, rows.value_or(own));
    with_rows.push_back(&port);
  }
  if (rows.value_or(0) <= batching.max_batch) return std::nullopt;
  const std::string blocker = agreed
                                  ? find_stream_blocker(model, arguments.options, arguments.outputs)
                                  : "the inputs differ in their numbers of rows";
  if (!blocker.empty()) {
    notes.push_back(format("All rows are read and run at once, because {}.", blocker));
    return std::nullopt;
  }
  RowStream stream{.rows = *rows, .outputs = arguments.outputs};
  for (const Port* port : with_rows) {
    stream.sources.push_back(source_of(given.extract(port->name).mapped(), port->dtype,
                                       batching.axes.at(port->name), notes));
  }
  stream.shared = read_inputs(model, std::exchange(given, {}), notes);
  return stream;
}

Summary run_stream(const Model& model, const RunArguments& arguments, const RowStream& stream) {
  platform::return_large_blocks_to_system();
  // Declared first, so that the other objects have cleaned up before a signal ends the process.
  const platform::Interruption interruption;
  ProgressBar bar;
  StreamedOutputs outputs(arguments);
  bar.show_rows(0, stream.rows);
  stream_rows(model, stream, outputs, [&](std::int64_t done) {
    interruption.check();
    bar.show_rows(done, stream.rows);
  });
  return outputs.finish();
}

}  // namespace ortlane
