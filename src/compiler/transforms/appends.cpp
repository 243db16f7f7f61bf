// Finds each output that is an input with more elements after it, as a decoder's cache is. The
// program then writes only the new elements, and reads the whole from the output. One more loop
// copies the earlier elements, for the requests whose output is not the input's own memory.

#include <algorithm>
#include <map>

#include "compiler/port_table.h"
#include "compiler/transforms/transforms.h"

namespace ortlane::compiler {
namespace {

// Each takes two of a kernel's arguments.
constexpr std::size_t kMaxCopiesInLoop = 64;

/// A loop over the concatenation's shape, but for `length` on its axis, that stores `part` in
/// `output` from `start` on.
Loop part_writer(const Program& program, const Loop& whole, TensorId output, TensorId part,
                 const Index& start, const Index& length) {
  const std::size_t axis = whole.appended->axis;
  Loop loop{.parallel = whole.parallel, .sizes = whole.sizes};
  loop.sizes[axis] = length;
  loop.extents = capacity_of(loop.sizes);
  const Indices from = variables_for(loop.extents);
  Indices to = from;
  to[axis] = to[axis] + start;
  loop.stores = {{output, to, load(part, program[part].dtype, from), in_range(from[axis], length)}};
  return loop;
}

void add_copy(const Program& program, std::vector<Loop>& copies, Loop copy) {
  copy.name = "CopyEarlier";
  copy.is_needed = copies_earlier_parts(program);
  copy.stores.front().guard = copy.stores.front().guard & copy.is_needed;
  const auto alike = std::ranges::find_if(copies, [&](const Loop& other) {
    return other.sizes == copy.sizes && other.stores.size() < kMaxCopiesInLoop;
  });
  if (alike == copies.end()) return copies.push_back(std::move(copy));
  alike->stores.push_back(copy.stores.front());
}

}  // namespace

void append_in_place(Program& program) {
  std::map<TensorId, Loop*> concatenations;  // Of an input and another tensor, by their results.
  std::map<TensorId, TensorId> outputs;      // That replace those results.
  std::vector<Loop> copies;
  for (Kernel& kernel : program.kernels) {
    Loop& loop = kernel.loops.front();
    const Store store = loop.stores.front();
    if (loop.appended && program.is_in_port_table(loop.appended->earlier))
      concatenations[store.tensor] = &loop;
    const auto source = concatenations.find(store.value->tensor);
    if (source == concatenations.end() || !program.is_in_port_table(store.tensor) ||
        program[store.tensor].shape != program[source->first].shape) {
      continue;
    }
    Loop& whole = *source->second;
    const auto [axis, earlier, added, length] = *whole.appended;
    add_copy(program, copies, part_writer(program, whole, store.tensor, earlier, 0, length));
    whole = part_writer(program, whole, store.tensor, added, length, whole.sizes[axis] - length);
    whole.name = "Append";
    program.appends.push_back({earlier, store.tensor});
    outputs[source->first] = store.tensor;
    concatenations.erase(source);
    kernel.loops.clear();
  }
  if (outputs.empty()) return;

  std::erase_if(program.kernels, [](const Kernel& kernel) { return kernel.loops.empty(); });
  for (Kernel& kernel : program.kernels) {
    kernel.loops.front().rewrite(Rewriter({}, [&](const Expr& leaf) {
      const auto output = outputs.find(leaf->tensor);
      return output != outputs.end() ? load(output->second, leaf->dtype, leaf->indices) : leaf;
    }));
  }
  for (Loop& copy : copies) program.kernels.insert(program.kernels.begin(), {{std::move(copy)}});
}

}  // namespace ortlane::compiler
