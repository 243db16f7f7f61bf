// Attention with an online softmax, on tensor cores. A warp takes 16 or 32 queries through its
// share of the keys. It needs no shared memory for that: the order of the depth and of the value's
// columns is free, so each thread can load its fragments as contiguous bytes. Warps that share
// queries merge their results at the end.
//
// The generated `Problem` loads the operands, turns a dot product into a score, and stores.

template <class P>
struct Attention {
  static constexpr bool kIsTf32 = P::kMath == Math::tf32;
  static constexpr int kKeyTiles = P::kKeysAtOnce / 8;

  /// For 16 queries. A thread has two of them, and of each `2 * kValueWidth` neighbouring columns.
  struct State {
    float largest[2];
    float total[2];
    float sums[P::kValueWidth][4];
  };

  const P& problem;
  const unsigned lane = threadIdx.x % 32;
  const unsigned quad = lane / 4;
  const unsigned member = lane % 4;
  const unsigned warp_k = threadIdx.x / 32 / P::kWarpsQ;
  const unsigned batch = blockIdx.x / P::kTilesQ;
  const unsigned first_query =
      (blockIdx.x % P::kTilesQ * P::kWarpsQ + threadIdx.x / 32 % P::kWarpsQ) * 16 * P::kFragments;

  static INLINE float minus_infinity() { return __uint_as_float(0xFF800000); }
  /// What to subtract from scores. While every key so far is hidden, their weights must be zero.
  static INLINE float shift_for(float largest) { return largest == minus_infinity() ? 0 : largest; }

  template <int kCount>
  static INLINE Words<kCount> rounded(Words<kCount> words) {
    if constexpr (kIsTf32) {
#pragma unroll
      for (unsigned& word : words.word) word = to_tf32(word);
    }
    return words;
  }

  INLINE unsigned query_of(int fragment, int half) const {
    return first_query + fragment * 16 + half * 8 + quad;
  }
  static INLINE unsigned valid_query(unsigned query) { return min(query, P::kQueries - 1U); }
  INLINE unsigned valid_key(unsigned key) const {
    return P::kKeysFillTiles ? key : min(key, problem.keys(batch) - 1U);
  }

  /// Turns the dot products into weights, and rescales what has been summed so far.
  INLINE void weigh(float (&dots)[kKeyTiles][4], State& state, int fragment,
                    unsigned first_key) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float largest = state.largest[half];
#pragma unroll
      for (int e = 0; e < 2 * kKeyTiles; ++e) {
        const unsigned key = first_key + e / 2 * 8 + member * 2 + e % 2;
        float& dot = dots[e / 2][half * 2 + e % 2];
        dot = problem.score(batch, valid_query(query_of(fragment, half)), valid_key(key), dot);
        if (valid_key(key) != key) dot = minus_infinity();
        largest = fmaxf(largest, dot);
      }
      largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, 1));
      largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, 2));
      const float shift = shift_for(largest);
      const float factor = __expf(state.largest[half] - shift);
      state.largest[half] = largest;
      state.total[half] *= factor;
#pragma unroll
      for (auto& sums : state.sums) sums[half * 2] *= factor, sums[half * 2 + 1] *= factor;
#pragma unroll
      for (int e = 0; e < 2 * kKeyTiles; ++e) {
        float& dot = dots[e / 2][half * 2 + e % 2];
        state.total[half] += dot = __expf(dot - shift);
      }
    }
  }

  template <class Values>
  static INLINE void add_values(State& state, const float (&weights)[kKeyTiles][4],
                                const Values (&values)[kKeyTiles][2]) {
    const auto pair = [](float low, float high) {
      return P::kMath == Math::float16 ? to_float16(low, high) : to_bfloat16(low, high);
    };
#pragma unroll
    for (int tile = 0; tile < kKeyTiles; tile += kIsTf32 ? 1 : 2) {
      const float (&w)[4] = weights[tile];
      if constexpr (kIsTf32) {
        const Words<4> a = rounded(Words<4>{__float_as_uint(w[0]), __float_as_uint(w[2]),
                                            __float_as_uint(w[1]), __float_as_uint(w[3])});
#pragma unroll
        for (int i = 0; i < P::kValueWidth; ++i) {
          mma<P::kMath>(state.sums[i], a.word, values[tile][0].word[i], values[tile][1].word[i]);
        }
      } else {
        const float (&next)[4] = weights[tile + 1];
        const unsigned a[4] = {pair(w[0], w[1]), pair(w[2], w[3]), pair(next[0], next[1]),
                               pair(next[2], next[3])};
#pragma unroll
        for (int i = 0; i < P::kValueWidth; ++i) {
          const auto column = [&](const Values(&two)[2]) {
            return __byte_perm(two[0].word[i / 2], two[1].word[i / 2],
                               i % 2 == 0 ? 0x5410 : 0x7632);
          };
          mma<P::kMath>(state.sums[i], a, column(values[tile]), column(values[tile + 1]));
        }
      }
    }
  }

  INLINE void attend(State (&states)[P::kFragments]) const {
    Words<4> queries[P::kFragments][2][P::kDepthSteps];
#pragma unroll
    for (int i = 0; i < 2 * P::kFragments; ++i)
#pragma unroll
      for (int step = 0; step < P::kDepthSteps; ++step) {
        queries[i / 2][i % 2][step] =
            rounded(problem.query(batch, valid_query(query_of(i / 2, i % 2)), step * 4 + member));
      }
#pragma unroll 1
    for (unsigned first = warp_k * P::kKeysAtOnce; first < problem.keys(batch);
         first += P::kWarpsK * P::kKeysAtOnce) {
      float dots[P::kFragments][kKeyTiles][4] = {};
      decltype(problem.value(0, 0, 0)) values[kKeyTiles][2];
#pragma unroll
      for (int i = 0; i < 2 * kKeyTiles; ++i) {
        values[i / 2][i % 2] =
            rounded(problem.value(batch, valid_key(first + i / 2 * 8 + member * 2 + i % 2), quad));
      }
      Words<4> keys[kKeyTiles][P::kDepthSteps];
#pragma unroll
      for (int tile = 0; tile < kKeyTiles; ++tile)
#pragma unroll
        for (int step = 0; step < P::kDepthSteps; ++step) {
          keys[tile][step] =
              rounded(problem.key(batch, valid_key(first + tile * 8 + quad), step * 4 + member));
        }
#pragma unroll
      for (int i = 0; i < P::kFragments; ++i) {
#pragma unroll
        for (int half = 0; half < 2 * P::kDepthSteps; ++half) {
          const unsigned* top = queries[i][0][half / 2].word + half % 2 * 2;
          const unsigned* bottom = queries[i][1][half / 2].word + half % 2 * 2;
          const unsigned a[4] = {top[0], bottom[0], top[1], bottom[1]};
#pragma unroll
          for (int tile = 0; tile < kKeyTiles; ++tile) {
            const unsigned* b = keys[tile][half / 2].word + half % 2 * 2;
            mma<P::kMath>(dots[i][tile], a, b[0], b[1]);
          }
        }
        weigh(dots[i], states[i], i, first);
        add_values(states[i], dots[i], values);
      }
    }
  }

  /// Into the warps that have the first keys.
  INLINE void merge(State (&states)[P::kFragments]) const {
    using States = State[P::kFragments];
    States* const others = reinterpret_cast<States*>(dynamic_shared);
    if (warp_k > 0) {
#pragma unroll
      for (int i = 0; i < P::kFragments; ++i) others[threadIdx.x - 32 * P::kWarpsQ][i] = states[i];
    }
    __syncthreads();
    if (warp_k > 0) return;
#pragma unroll 1
    for (int part = 0; part < P::kWarpsK - 1; ++part) {
#pragma unroll
      for (int i = 0; i < P::kFragments; ++i) {
        State& own = states[i];
        const State other = others[part * 32 * P::kWarpsQ + threadIdx.x][i];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const float largest = fmaxf(own.largest[half], other.largest[half]);
          const float mine = __expf(own.largest[half] - shift_for(largest));
          const float theirs = __expf(other.largest[half] - shift_for(largest));
          own.largest[half] = largest;
          own.total[half] = fmaf(own.total[half], mine, other.total[half] * theirs);
#pragma unroll
          for (int e = 0; e < 2 * P::kValueWidth; ++e) {
            float& sum = own.sums[e / 2][half * 2 + e % 2];
            sum = fmaf(sum, mine, other.sums[e / 2][half * 2 + e % 2] * theirs);
          }
        }
      }
    }
  }

  INLINE void run() const {
    wait_for_inputs(problem.is_independent);
    if constexpr (P::kSkipsRows) {
      const unsigned query = valid_query(first_query + lane % (16 * P::kFragments));
      if (!__syncthreads_or(problem.is_needed(batch, query))) return;
    }
    State states[P::kFragments] = {};
#pragma unroll
    for (State& state : states) state.largest[0] = state.largest[1] = minus_infinity();
    attend(states);
    if constexpr (P::kWarpsK > 1) merge(states);
    if (warp_k > 0) return;
#pragma unroll
    for (int i = 0; i < 2 * P::kFragments; ++i) {
      const State& state = states[i / 2];
      float total = state.total[i % 2];
      total += __shfl_xor_sync(~0U, total, 1);
      total += __shfl_xor_sync(~0U, total, 2);
      // A row that hides every key has a total of zero, and so gives NaN, as its softmax would.
      const float factor = 1 / total;
      float row[2 * P::kValueWidth];
#pragma unroll
      for (int e = 0; e < 2 * P::kValueWidth; ++e) {
        row[e] = state.sums[e % P::kValueWidth][i % 2 * 2 + e / P::kValueWidth] * factor;
        if (P::kNanRowsGiveZero && !(total > 0)) row[e] = 0;
      }
      const unsigned query = query_of(i / 2, i % 2);
      if (query < P::kQueries) problem.epilogue(batch, query, member)(row);
    }
  }
};
