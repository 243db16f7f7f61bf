// Recurrent layers, and the fused operators of transformers.

#include "rows/rules/rules.h"

namespace ortlane::rows {
namespace {

/// The size of `axis`, which has one entry for each sample in every one of `inputs` that is given.
Size common_samples(Step& step, Size count, std::initializer_list<std::size_t> inputs,
                    std::size_t axis = 0) {
  for (const std::size_t input : inputs) {
    if (!step.has(input)) continue;
    const Sizes& shape = step.shape(input);
    step.across(joined(part(shape, 0, axis), part(shape, axis + 1)));
    count = step.match(count, shape.at(axis));
  }
  return count;
}

/// For an input whose first axis has an entry for each sample, or one for all.
void per_sample_or_shared(Step& step, const Size& count, std::size_t input) {
  if (step.has(input) && step.shared_shape(input).at(0) != 1) common_samples(step, count, {input});
}

void recurrent(Step& step) {
  const std::size_t axis = step.integer("layout", 0) == 0 ? 1 : 0;
  const Sizes& x = step.shape(0);
  const Size count = common_samples(step, common_samples(step, x.at(axis), {4}), {0, 5, 6}, axis);
  const Size directions = step.text("direction", "") == "bidirectional" ? 2 : 1;
  const Size hidden = step.shared_shape(2).at(2);
  step.give(axis == 1 ? Sizes{x[0], directions, count, hidden}
                      : Sizes{count, x.at(1), directions, hidden});
  const Sizes state =
      axis == 1 ? Sizes{directions, count, hidden} : Sizes{count, directions, hidden};
  step.give(state, 1);
  step.give(state, 2);
}

void give_attention(Step& step, const Size& count, std::size_t caches) {
  step.give({count, step.shape(0).at(1), Size::unknown()});
  for (std::size_t output = 1; output <= caches; ++output) {
    step.give({count, Size::unknown(), Size::unknown(), Size::unknown()}, output);
  }
}

void packed_attention(Step& step) {
  const Size count = common_samples(step, step.shape(0).at(0), {0, 3});
  common_samples(step, count, {4}, 1);
  per_sample_or_shared(step, count, 5);
  give_attention(step, count, 0);
  step.give({2, count, Size::unknown(), Size::unknown(), Size::unknown()}, 1);
}

void multi_head_attention(Step& step) {
  if (step.has(9)) throw Refusal("reads the caches of other beams");
  const Size count = common_samples(step, step.shape(0).at(0), {0, 1, 2, 4, 6, 7});
  per_sample_or_shared(step, count, 5);
  give_attention(step, count, 2);
}

void standard_attention(Step& step) {
  const Sizes& query = step.shape(0);
  const Size count = common_samples(step, query.at(0), {0, 1, 2, 4, 5, 6});
  if (step.has(3) && step.shared_shape(3).size() == 4) per_sample_or_shared(step, count, 3);
  give_attention(step, count, 3);
  if (query.size() == 4) step.give({count, query[1], query[2], step.shape(2).at(3)});
}

void embed_layer_normalization(Step& step) {
  const Sizes& ids = step.shape(0);
  const Size count = common_samples(step, ids.at(0), {0, 1, 7});
  per_sample_or_shared(step, count, 8);
  const Sizes shape{count, ids.at(1), step.shared_shape(2).at(1)};
  step.give(shape);
  step.give({count}, 1);
  step.give(shape, 2);
}

void rotary_embedding(Step& step) {
  const Sizes& shape = samples(step, 0);
  if (step.op() != "RotaryEmbedding") {
    per_sample_or_shared(step, shape.at(0), 1);
  } else if (step.has(3)) {
    common_samples(step, shape.at(0), {3});
  } else {
    common_samples(step, shape.at(0), {1, 2});
  }
  step.give(shape);
}

constexpr RuleEntry kAttentionRules[] = {
    {"GRU LSTM RNN", recurrent},
    {"Attention", standard_attention},
    {"ms.Attention", packed_attention},
    {"ms.MultiHeadAttention", multi_head_attention},
    {"ms.EmbedLayerNormalization", embed_layer_normalization},
    {"RotaryEmbedding ms.RotaryEmbedding", rotary_embedding},
};

}  // namespace

RuleTable attention_rules() { return kAttentionRules; }

}  // namespace ortlane::rows
