#pragma once

// What the declarations of ports and the options suggest about the rows.

#include <optional>
#include <vector>

#include "core/request.h"
#include "rows/trace_circuit.h"

namespace ortlane::rows {

/// Throws `invalid_argument` for an unknown port, or an axis that it cannot have.
void check_batch_axes(const Signature& signature, const Options& options);

bool is_named_as_batch(const Dimension& dimension);

/// Whether a port is a tensor whose elements are whole bytes or strings.
bool can_be_cut(const Port& port);

/// For each feed, the axes that its rows may be on, the likeliest first.
using Choices = std::vector<Axes>;

/// Those for an open batch size, and then for a fixed one, as far as the ports allow either.
std::vector<Choices> list_choices(const Signature& signature, const Options& options);

/// The axis that an output's declaration suggests.
std::optional<int> hinted_axis(const Port& output, const Signature& signature, const Axes& feeds,
                               std::int64_t fixed_rows);

}  // namespace ortlane::rows
