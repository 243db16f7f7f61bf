// Makes a program for one request into one for several, each with its own sizes and ports. Every
// loop and every tensor but the constants gains the request as its first axis. So no request can
// reach another's values, and a product with weights has the rows of all requests.

#include <algorithm>

#include "compiler/port_table.h"
#include "compiler/transforms/transforms.h"

namespace ortlane::compiler {
namespace {

void add_request_variable(const Program& program, Loop& loop) {
  loop.is_needed = loop.is_needed & is_present(program);
  for (Store& store : loop.stores) {
    if (program[store.tensor].role == Role::port) store.guard = store.guard & is_present(program);
  }
  loop.extents.insert(loop.extents.begin(), program.requests);
  ++loop.parallel;
  Indices variables = variables_for(loop.extents);
  const Index request = variables.front();
  std::ranges::rotate(variables, variables.begin() + 1);
  const auto in_request = [&](Indices indices) {
    indices.insert(indices.begin(), request);
    return indices;
  };
  const auto load_in_request = [&](const Expr& leaf) {
    if (leaf->op != Op::load || program.is_constant(leaf->tensor)) return leaf;
    return load(leaf->tensor, leaf->dtype, in_request(leaf->indices));
  };
  loop.rewrite(Rewriter(variables, load_in_request, request));
  for (Store& store : loop.stores) store.indices = in_request(store.indices);

  if (!loop.concatenation) return;
  auto& [axis, parts] = *loop.concatenation;
  ++axis;
  if (std::ranges::any_of(parts, [&](TensorId id) { return program.is_constant(id); }))
    loop.concatenation.reset();
}

}  // namespace

void batch_requests(Program& program) {
  if (program.requests == 1) return;
  for (Kernel& kernel : program.kernels) {
    if (!program.writes_constant(kernel)) add_request_variable(program, kernel.loops.front());
  }
  for (TensorInfo& tensor : program.tensors) {
    if (tensor.role == Role::constant) continue;
    tensor.shape.insert(tensor.shape.begin(), program.requests);
    require(tensor.size() <= kMaxElements, "a batch has a tensor of more than 2^30 elements");
  }
}

}  // namespace ortlane::compiler
