#include "model.h"

#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "calling.h"
#include "ortlane/model.h"
#include "ortlane/pipeline.h"
#include "requests.h"
#include "sequence.h"
#include "signature.h"
#include "slot.h"
#include "text.h"
#include "values.h"

namespace ortlane::python {
namespace {

using namespace nb::literals;
using PyModel = SlowToDestroy<Model>;

struct Mark {
  std::function<bool()> passed;
};

/// Copies of the handles in a list. The list keeps its own, so dropping these never waits.
template <class Handle>
std::vector<Handle> handles_in(const nb::list& objects) {
  std::vector<Handle> handles;
  handles.reserve(objects.size());
  for (const nb::handle object : objects) {
    handles.push_back(*nb::cast<const SlowToDestroy<Handle>&>(object));
  }
  return handles;
}

Options read_options(const nb::list& settings) {
  Options options;
  for (const nb::handle setting : settings) {
    const auto text = [&](int index) { return from_str(setting[index], "An option"); };
    if (nb::len(setting) == 2) {
      options.set(text(0), text(1));
    } else if (is_dense_array(setting[2])) {
      // A copy, since the library may keep it, and Python may change or free the array.
      options.constants[text(1)] = Tensor::copy_of(tensor_from_array(setting[2]).view());
    } else {
      options.set(text(0), text(1), text(2));
    }
  }
  return options;
}

Shape read_shape(nb::handle sizes, const std::string& owner) {
  Shape shape;
  if (!nb::try_cast(sizes, shape)) {
    throw Error(ErrorCode::invalid_argument, "The shape of " + owner +
                                                 " must be a tuple of integers, not " +
                                                 nb::repr(sizes).c_str() + ".");
  }
  return shape;
}

Shapes read_shapes(const nb::dict& named) {
  Shapes shapes;
  for (const auto [key, sizes] : named) {
    const std::string name = from_str(key, "An input's name");
    shapes[name] = read_shape(sizes, "input \"" + name + '"');
  }
  return shapes;
}

/// At each report of progress, Ctrl-C or the callback may end the work.
bool goes_on(WithoutGil& released, nb::handle progress, std::string_view step, std::uint64_t done,
             std::uint64_t total) {
  bool go_on = true;
  const bool raised = released.interrupted([&] {
    if (!progress.is_none()) go_on = !progress(to_str(step), done, total).is(Py_False);
  });
  return go_on && !raised;
}

/// Calls `load` with the options.
template <class Load>
PyModel load_watched(const nb::list& settings, nb::handle progress, const Load& load) {
  Options options = read_options(settings);
  try {
    WithoutGil released;
    options.progress = [&](const LoadProgress& now) {
      return goes_on(released, progress, now.step, now.done, now.total);
    };
    return PyModel(load(options));
  } catch (const Error&) {
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    throw;
  }
}

PyModel load(nb::handle path, const nb::list& settings, nb::handle progress) {
  const auto file = path_from_str(path, "A path");
  return load_watched(settings, progress,
                      [&](const Options& options) { return Model::load(file, options); });
}

PyModel load_bytes(const nb::bytes& content, const nb::list& settings, nb::handle progress) {
  const std::span bytes(static_cast<const std::byte*>(content.data()), content.size());
  return load_watched(settings, progress,
                      [&](const Options& options) { return Model::load_bytes(bytes, options); });
}

PyModel chain(const nb::list& models, const nb::list& settings) {
  const Options options = read_options(settings);
  const auto stages = handles_in<Model>(models);
  return PyModel(without_gil([&]() -> Model { return Pipeline(stages, options); }));
}

void warm_up(const PyModel& self, const nb::dict& named, const Call& call) {
  call_with(named, call, [&](const Inputs& examples, const RunOptions& options) {
    self->warm_up(examples, options);
  });
}

void warm_up_shapes(const PyModel& self, const nb::dict& named, const Call& call) {
  const Shapes shapes = read_shapes(named);
  call.perform([&](const RunOptions& options) { self->warm_up_shapes(shapes, options); });
}

/// Calls `search` with the options, and returns a report's JSON that has only its tuning.
template <class Search>
nb::object tune_watched(std::int64_t budget_ns, nb::handle progress, const Search& search) {
  Report facts;
  try {
    WithoutGil released;
    facts.tuning = search({std::chrono::nanoseconds(budget_ns), [&](const TuneProgress& now) {
                             return goes_on(released, progress, now.candidate, now.done, now.total);
                           }});
  } catch (const Error&) {
    if (PyErr_Occurred() == nullptr) throw;
  }
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return to_str(facts.json());
}

nb::object tune(const PyModel& self, const nb::dict& named, std::int64_t budget_ns,
                nb::handle progress) {
  const CallersStream no_stream;
  Reader reader(no_stream);
  const Inputs examples = reader.inputs(named);
  return tune_watched(budget_ns, progress,
                      [&](const TuneOptions& options) { return self->tune(examples, options); });
}

nb::object tune_shapes(const PyModel& self, const nb::dict& named, std::int64_t budget_ns,
                       nb::handle progress) {
  const Shapes shapes = read_shapes(named);
  return tune_watched(budget_ns, progress, [&](const TuneOptions& options) {
    return self->tune_shapes(shapes, options);
  });
}

PySlot make_slot(const PyModel& self, const nb::dict& named) {
  const Shapes shapes = read_shapes(named);
  return PySlot(without_gil([&] { return self->slot(shapes); }));
}

nb::object make_buffer(const PyModel& self, nb::handle sizes, nb::handle like) {
  if (!is_dense_array(like) || !is_shareable(like)) {
    throw Error(ErrorCode::invalid_argument,
                std::string("A buffer cannot hold ") + nb::repr(like.attr("dtype")).c_str() +
                    ". It takes ONNX's numbers of 8 bits or more, in native byte order.");
  }
  const DType dtype = tensor_from_array(like).dtype();
  const Shape shape = read_shape(sizes, "a buffer");
  return array_from_tensor(without_gil([&] { return self->buffer(dtype, shape); }));
}

PySequence start_sequence(const PyModel& self, const nb::dict& start) {
  return PySequence(
      with_inputs(start, [&](const Inputs& inputs) { return self->sequence(inputs); }));
}

nb::dict run_sequences(const PyModel& self, const nb::list& sequences, const nb::dict& named,
                       const Call& call) {
  const auto stepped = handles_in<Sequence>(sequences);
  return call.results(call_with(named, call, [&](const Inputs& inputs, const RunOptions& options) {
    return self->run_sequences(stepped, inputs, options);
  }));
}

template <class Number>
nb::list to_list(const std::vector<Number>& numbers) {
  nb::list list;
  for (const Number number : numbers) list.append(number);
  return list;
}

nb::dict stats(const PyModel& self) {
  const Stats now = without_gil([&] { return self->stats(); });
  nb::dict all;
  for (const auto& [name, count] : now.items()) all[to_str(name)] = count;
  nb::dict histograms;
  for (const Histogram& histogram : now.histograms) {
    nb::dict fields;
    fields["bounds"] = to_list(histogram.bounds);
    fields["counts"] = to_list(histogram.counts);
    fields["sum"] = histogram.sum;
    histograms[to_str(histogram.name)] = fields;
  }
  all["histograms"] = histograms;
  return all;
}

nb::tuple report(const PyModel& self) {
  const Report facts = without_gil([&] { return self->report(); });
  return nb::make_tuple(to_str(facts.json()), to_str(facts.text()));
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<Mark>(module, "Mark").def("passed", [](const Mark& self) { return self.passed(); });

  nb::class_<PyModel>(module, "Model")
      .def_static("load", load, "path"_a, "settings"_a, "progress"_a.none())
      .def_static("load_bytes", load_bytes, "content"_a, "settings"_a, "progress"_a.none())
      .def_static("chain", chain)
      .def("inputs", [](const PyModel& self) { return describe_ports(self->inputs()); })
      .def("outputs", [](const PyModel& self) { return describe_ports(self->outputs()); })
      .def("initializers",
           [](const PyModel& self) { return describe_ports(self->overridable_initializers()); })
      .def("intermediates",
           [](const PyModel& self) { return describe_ports(self->intermediates()); })
      .def("metadata", [](const PyModel& self) { return describe_metadata(self->metadata()); })
      .def("device", [](const PyModel& self) { return to_str(to_string(self->device())); })
      .def("run", run<Model>)
      .def("submit", submit<Model>)
      .def("warm_up", warm_up)
      .def("warm_up_shapes", warm_up_shapes)
      .def("tune", tune, "examples"_a, "budget_ns"_a, "progress"_a.none())
      .def("tune_shapes", tune_shapes, "shapes"_a, "budget_ns"_a, "progress"_a.none())
      .def("slot", make_slot)
      .def("buffer", make_buffer, "shape"_a.none(), "like"_a)
      .def("sequence", start_sequence)
      .def("run_sequences", run_sequences)
      .def("mark",
           [](const PyModel& self, std::uintptr_t stream) {
             return Mark{without_gil([&] { return self->mark(to_stream(stream)); })};
           })
      .def("stats", stats)
      .def("report", report)
      .def("trim",
           [](const PyModel& self, bool plans) { without_gil([&] { self->trim({plans}); }); })
      .def("close", [](const PyModel& self) { without_gil([&] { self->close(); }); });
}

}  // namespace ortlane::python
