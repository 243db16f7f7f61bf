// One whole residual block of the chess network: two 3x3 convolutions and a squeeze-and-excitation.
// A cluster of CLUSTER blocks keeps one board in shared memory, and each block computes its share
// of the channels. A warp takes WARP_COLUMNS channels of all 64 squares, over 1 / SPLITS of the
// depth.

#include <cuda_fp16.h>

constexpr int kChannels = 128, kSquares = 64, kHidden = 32, kSteps = 9 * kChannels / 16;
constexpr int kOwn = kChannels / CLUSTER, kTiles = WARP_COLUMNS / 16, kOwnSteps = kSteps / SPLITS;
constexpr int kThreads = kOwn / WARP_COLUMNS * SPLITS * 32;
// A warp holds the weights of 16 input channels in registers, a step for each tap.
constexpr int kTaps = 9;

using Board = half[kSquares + 1][kChannels + 8];  // The last row is zeros, for the padding.
struct Biases {
  float conv[2][kChannels], squeeze[kHidden], excite[2][kChannels];
};
struct Shared {
  Board input, middle;
  float sums[SPLITS][kSquares][kOwn + 8];
  float pooled[kChannels], hidden[kHidden], gate[2][kOwn];
  Biases biases;
};
struct Weights {
  uint4 conv[2][kChannels / 16][kSteps][32];  // As the fragments of mma.m16n8k16.
  half squeeze[kHidden][kChannels], excite[2][kChannels][kHidden];
  float biases[sizeof(Biases) / sizeof(float)];
};
union Halves {
  uint4 bits;
  half at[8];
};
using Fragments = uint4[kTaps][kTiles];

template <class T>
__device__ void write_to_cluster(T& place, T value) {
  if constexpr (CLUSTER == 1) place = value;
  for (int rank = 0; CLUSTER > 1 && rank < CLUSTER; ++rank)
    *static_cast<T*>(__cluster_map_shared_rank(&place, rank)) = value;
}

__device__ void sync_cluster() {
  if constexpr (CLUSTER == 1) return __syncthreads();
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

__device__ float dot(const Halves& weights, const float* values) {
  float sum = 0;
  for (int at = 0; at < 8; ++at) sum += float(weights.at[at]) * values[at];
  return sum;
}

__device__ float sum_over_lanes(float value, int lanes) {
  for (int distance = lanes / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

/// Adds the product of 16 squares and 16 input channels. Each lane names 8 channels of one square.
__device__ __forceinline__ void multiply(const half* from, const uint4 (&weights)[kTiles],
                                         float (&sums)[2 * kTiles][4]) {
  uint4 a;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(a.x), "=r"(a.y), "=r"(a.z), "=r"(a.w)
               : "r"(unsigned(__cvta_generic_to_shared(from))));
#pragma unroll
  for (int tile = 0; tile < 2 * kTiles; ++tile) {
    const uint4 b = weights[tile / 2];
    float* c = sums[tile];
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, "
        "{%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(tile % 2 ? b.z : b.x),
          "r"(tile % 2 ? b.w : b.y));
  }
}

/// `ahead` has the weights of the warp's first steps, which start at `weights`.
__device__ __forceinline__ void convolve(const Board& board, const uint4* weights, Fragments& ahead,
                                         int split, int column, Shared& shared) {
  const int lane = threadIdx.x % 32;
  float sums[4][2 * kTiles][4] = {};
#pragma unroll 1
  for (int own = 0; own < kOwnSteps; own += kTaps) {
    const int depth = (split * kOwnSteps + own) / kTaps * 16 + lane / 16 * 8;
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
#pragma unroll
      for (int rows = 0; rows < 4; ++rows) {
        const unsigned y = rows * 2 + lane % 16 / 8 + tap / 3 - 1, x = lane % 8 + tap % 3 - 1;
        multiply(&board[y < 8 && x < 8 ? y * 8 + x : kSquares][depth], ahead[tap], sums[rows]);
      }
      for (int tile = 0; tile < kTiles && own + kTaps < kOwnSteps; ++tile)
        ahead[tap][tile] = weights[(tile * kSteps + own + kTaps + tap) * 32];
    }
  }
#pragma unroll
  for (int at = 0; at < 16 * kTiles; ++at) {
    const int lower = at % 2, rows = at / 2 % 4, tile = at / 8;
    float* to = &shared.sums[split][rows * 16 + lower * 8 + lane / 4][column + tile * 8];
    reinterpret_cast<float2*>(to)[lane % 4] = {sums[rows][tile][2 * lower],
                                               sums[rows][tile][2 * lower + 1]};
  }
}

extern "C" __global__ void __cluster_dims__(CLUSTER, 1, 1) __launch_bounds__(kThreads, 2 / kTiles)
    residual_block(const uint4* input, uint4* output, const Weights* __restrict__ weights) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  const int thread = threadIdx.x, split = thread / 32 % SPLITS;
  const int column = thread / 32 / SPLITS * WARP_COLUMNS, first = blockIdx.x % CLUSTER * kOwn;
  const int board = blockIdx.x / CLUSTER * kSquares * kChannels / 8;
  const auto halves = [](const half* from) {
    return Halves{*reinterpret_cast<const uint4*>(from)};
  };
  const auto weights_of = [&](int conv) {
    return &weights->conv[conv][(first + column) / 16][split * kOwnSteps][thread % 32];
  };
  Fragments ahead;
  const auto fetch = [&](int conv) {
#pragma unroll
    for (int at = 0; at < kTaps * kTiles; ++at)
      ahead[at / kTiles][at % kTiles] = weights_of(conv)[(at % kTiles * kSteps + at / kTiles) * 32];
  };
  const auto sum_of_splits = [&](int conv, int square, int channel) {
    float sum = shared.biases.conv[conv][first + channel];
    for (int each = 0; each < SPLITS; ++each) sum += shared.sums[each][square][channel];
    return sum;
  };

  // All that does not depend on the kernel before.
  fetch(0);
  Halves squeeze[kHidden * 16 / kThreads], excite[(8 * kOwn + kThreads - 1) / kThreads];
  for (int at = thread, turn = 0; turn < kHidden * 16 / kThreads; at += kThreads, ++turn)
    squeeze[turn] = halves(&weights->squeeze[at / 16][at % 16 * 8]);
  for (int turn = 0; turn * kThreads < 8 * kOwn; ++turn) {
    const int at = (turn * kThreads + thread) % (8 * kOwn);
    excite[turn] = halves(&weights->excite[at / 4 / kOwn][first + at / 4 % kOwn][at % 4 * 8]);
  }
  for (int at = thread; at < sizeof(Biases) / sizeof(float); at += kThreads)
    reinterpret_cast<float*>(&shared.biases)[at] = weights->biases[at];
  if (thread < kChannels) shared.input[kSquares][thread] = shared.middle[kSquares][thread] = 0;
  sync_cluster();
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");

#pragma unroll
  for (int turn = 0; turn < kSquares * 16 / kThreads; ++turn) {
    const int at = turn * kThreads + thread;
    reinterpret_cast<uint4*>(shared.input[at / 16])[at % 16] = input[board + at];
  }
  __syncthreads();
  convolve(shared.input, weights_of(0), ahead, split, column, shared);
  fetch(1);
  __syncthreads();
  for (int at = thread; at < kSquares * kOwn / 8; at += kThreads) {
    const int square = at / (kOwn / 8), channel = at % (kOwn / 8) * 8;
    Halves made;
    for (int each = 0; each < 8; ++each)
      made.at[each] = fmaxf(sum_of_splits(0, square, channel + each), 0);
    write_to_cluster(reinterpret_cast<uint4&>(shared.middle[square][first + channel]), made.bits);
  }
  sync_cluster();
  convolve(shared.middle, weights_of(1), ahead, split, column, shared);
  __syncthreads();

  constexpr int kLanes = kThreads / kOwn;  // For each channel's mean.
  float sum = 0;
  for (int square = thread % kLanes; square < kSquares; square += kLanes)
    sum += shared.sums[0][square][thread / kLanes] = sum_of_splits(1, square, thread / kLanes);
  sum = sum_over_lanes(sum, kLanes) / kSquares;
  if (thread % kLanes == 0) write_to_cluster(shared.pooled[first + thread / kLanes], sum);
  sync_cluster();
  for (int at = thread, turn = 0; turn < kHidden * 16 / kThreads; at += kThreads, ++turn) {
    sum = sum_over_lanes(dot(squeeze[turn], &shared.pooled[at % 16 * 8]), 16);
    if (at % 16 == 0) shared.hidden[at / 16] = fmaxf(sum + shared.biases.squeeze[at / 16], 0);
  }
  __syncthreads();
  for (int turn = 0; turn * kThreads < 8 * kOwn; ++turn) {
    const int at = (turn * kThreads + thread) % (8 * kOwn), is_shift = at / 4 / kOwn;
    sum = sum_over_lanes(dot(excite[turn], &shared.hidden[at % 4 * 8]), 4) +
          shared.biases.excite[is_shift][first + at / 4 % kOwn];
    if (at % 4 == 0) shared.gate[is_shift][at / 4 % kOwn] = is_shift ? sum : 1 / (1 + __expf(-sum));
  }
  __syncthreads();
  for (int at = thread; at < kSquares * kOwn / 8; at += kThreads) {
    const int square = at / (kOwn / 8), channel = at % (kOwn / 8) * 8;
    Halves made = halves(&shared.input[square][first + channel]);
    for (int each = 0; each < 8; ++each) {
      const float gated = shared.gate[0][channel + each] * shared.sums[0][square][channel + each];
      made.at[each] = fmaxf(gated + shared.gate[1][channel + each] + float(made.at[each]), 0);
    }
    output[board + square * 16 + (first + channel) / 8] = made.bits;
  }
}
