// A tiled matrix product, which is also the convolution: the generated `Problem` says where each
// 16-byte *chunk* of A or B lies, and what becomes of the sums. `Problem` also has all
// sizes and the tiling as constants.
//
// Tiles of A and B go through a ring of stages in shared memory. The depth may be split over the
// warps of a block and over the blocks of a cluster. The partial sums then meet in shared memory,
// and are added in a fixed order.

/// A chunk that is copied as it is. One that is not present is zeros.
struct Chunk {
  const char* address;
  bool is_present;
};

INLINE void put_chunk(unsigned to, const Words<4>& chunk, bool is_inside) {
  const unsigned mask = is_inside ? ~0U : 0;
  asm volatile("st.shared.v4.b32 [%0], {%1,%2,%3,%4};" ::"r"(to), "r"(chunk.word[0] & mask),
               "r"(chunk.word[1] & mask), "r"(chunk.word[2] & mask), "r"(chunk.word[3] & mask));
}

INLINE void put_chunk(unsigned to, const Chunk& chunk, bool is_inside) {
  const int bytes = chunk.is_present && is_inside ? 16 : 0;
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(chunk.address),
               "r"(bytes));
#else
  put_chunk(to, bytes > 0 ? load<16>(chunk.address) : Words<4>{}, true);
#endif
}

INLINE void prefetch(const Words<4>&) {}
INLINE void prefetch(const Chunk& chunk) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(chunk.address));
}

INLINE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;");
#endif
}

template <int kPending>
INLINE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

/// Where a chunk lies in a tile: in panels of 128 bytes a row, with the swizzle that `wgmma`
/// expects and that spares `ldmatrix` any bank conflict.
template <int kRows>
INLINE unsigned place_in_tile(unsigned row, unsigned chunk) {
  return chunk / 8 * (kRows * 128) + row * 128 + ((chunk ^ row) % 8) * 16;
}

template <bool kRounds>
INLINE void load_fragment(unsigned (&to)[4], unsigned from) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(from));
  if constexpr (kRounds) {
#pragma unroll
    for (unsigned& word : to) word = to_tf32(word);
  }
}

INLINE unsigned bits_of(float sum) { return __float_as_uint(sum); }
INLINE unsigned bits_of(int sum) { return sum; }

/// Describes a tile in shared memory to `wgmma`: 1,024 bytes for 8 rows, with the 128-byte swizzle.
INLINE unsigned long long tile_descriptor(unsigned address) {
  return (address & 0x3FFFF) >> 4 | 1ULL << 16 | 64ULL << 32 | 1ULL << 62;
}

/// Starts the epilogue of `kCount` items, and returns what finishes them. Starting one only loads
/// its operands, so those loads are in flight together.
template <int kCount, class Start>
INLINE auto start_items(const Start& start, int first) {
  if constexpr (kCount == 1) {
    return start(first);
  } else {
    const auto head = start(first);
    const auto tail = start_items<kCount - 1>(start, first + 1);
    return [=] { head(), tail(); };
  }
}

template <class P>
struct Matmul {
  using Sum = typename P::Sum;
  static constexpr int kThreads = 32 * P::kWarpsM * P::kWarpsN * P::kWarpsK;
  static constexpr int kFragmentsM = P::kTileM / P::kWarpsM / 16;
  static constexpr int kFragmentsN = P::kTileN / P::kWarpsN / 8;
  using Sums = Sum[kFragmentsM][kFragmentsN][4];
  static constexpr int kStepsPerWarp = P::kTileChunks / 2 / P::kWarpsK;
  static constexpr int kBytesOfA = P::kTileM * P::kTileChunks * 16;
  static constexpr int kStageBytes = (P::kTileM + P::kTileN) * P::kTileChunks * 16;
  static constexpr bool kIsTf32 = P::kMath == Math::tf32;
  // For a B whose chunks run along its columns.
  static constexpr int kChunkSize = kIsTf32 ? 4 : 8;
  static constexpr int kDepthRows = P::kTileChunks * kChunkSize;
  // With stages to spare, `wgmma` goes on while the next one is awaited. If A is in registers, one
  // half of a tile is multiplied while the other is loaded.
  static constexpr int kStagesInUse = P::kUsesWgmma && P::kStages > 3 ? 2 : 1;
  static constexpr int kParts = kIsTf32 ? 2 : 1;
  static constexpr int kAhead =
      P::kStages >= P::kDepthTiles ? P::kDepthTiles : P::kStages - kStagesInUse;

  // Each block of a cluster finishes some of the tile's rows, in items of `kVector` columns.
  static constexpr int kOwnRows = P::kTileM / P::kSplit;
  static constexpr int kPitch = P::kTileN + 8;
  static constexpr int kItemsPerRow = P::kTileN / P::kVector;
  static constexpr int kItemRounds = (kOwnRows * kItemsPerRow + kThreads - 1) / kThreads;
  // With room of their own, other blocks may write sums while this one still reads its stages.
  static constexpr int kSumsOffset = P::kSeparatesSums ? kStageBytes * P::kStages : 0;

  const P& problem;
  const unsigned thread = threadIdx.x;
  const unsigned lane = thread % 32;
  const unsigned warp_m = thread / 32 % P::kWarpsM;
  const unsigned warp_n = thread / 32 / P::kWarpsM % P::kWarpsN;
  const unsigned warp_k = thread / 32 / P::kWarpsM / P::kWarpsN % P::kWarpsK;
  const unsigned split = blockIdx.x % P::kSplit;
  const unsigned first_column = blockIdx.x / P::kSplit % P::kTilesN * P::kTileN;
  const unsigned first_row = blockIdx.x / P::kSplit / P::kTilesN % P::kTilesM * P::kTileM;
  const unsigned batch = blockIdx.x / P::kSplit / P::kTilesN / P::kTilesM;
  const unsigned shared = __cvta_generic_to_shared(dynamic_shared);

  /// Rows past the end repeat the last one. Their sums are never stored.
  template <int kRows, int kEnd, class Fetch>
  INLINE void load_tile(int tile, unsigned offset, unsigned first, const Fetch& fetch) const {
    constexpr int kRowsPerRound = kThreads / P::kTileChunks;
    constexpr int kRounds = (kRows + kRowsPerRound - 1) / kRowsPerRound;
    const unsigned own = thread % P::kTileChunks;
    const unsigned chunk = (split * P::kDepthTiles + tile) * P::kTileChunks + own;
    const bool is_inside =
        P::kSplit * P::kDepthTiles * P::kTileChunks == P::kChunks || chunk < P::kChunks;
    const unsigned top = thread / P::kTileChunks;
    decltype(fetch(0, 0)) chunks[kRounds];
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const unsigned row = first + top + round * kRowsPerRound;
      const bool is_whole = kEnd % kRows == 0 && kRows % kRowsPerRound == 0;
      chunks[round] = fetch(is_whole ? row : min(row, kEnd - 1U), is_inside ? chunk : 0);
    }
    const unsigned to = shared + tile % P::kStages * kStageBytes + offset;
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const unsigned row = top + round * kRowsPerRound;
      if (kRows % kRowsPerRound != 0 && row >= kRows) continue;
      put_chunk(to + place_in_tile<kRows>(row, own), chunks[round], is_inside);
    }
  }

  INLINE void load_a(int tile) const {
    load_tile<P::kTileM, P::kRows>(
        tile, 0, first_row, [&](int row, int chunk) { return problem.a(batch, row, chunk); });
  }

  /// The same as `place_in_tile`, for a tile of B whose rows are the depth. A TF32 fragment takes
  /// two chunks of each of four rows.
  static INLINE unsigned place_by_columns(unsigned row, unsigned chunk) {
    return chunk / 8 * (kDepthRows * 128) + row * 128 +
           ((chunk ^ (kIsTf32 ? 2 * row : row)) % 8) * 16;
  }

  /// Past the end, the last row or chunk.
  INLINE auto b_by_columns(unsigned row, unsigned chunk) const {
    return problem.b(batch,
                     min(split * P::kDepthTiles * kDepthRows + row, P::kChunks * kChunkSize - 1U),
                     min(first_column / kChunkSize + chunk, P::kColumns / kChunkSize - 1U));
  }

  INLINE void load_b(int tile) const {
    if constexpr (P::kByColumns) {
      constexpr int kAcross = P::kTileN / kChunkSize;
      const unsigned to = shared + tile % P::kStages * kStageBytes + kBytesOfA;
#pragma unroll
      for (int first = 0; first < kDepthRows; first += kThreads / kAcross) {
        const unsigned row = first + thread / kAcross;
        const bool is_inside =
            (split * P::kDepthTiles + tile) * kDepthRows + row < P::kChunks * kChunkSize;
        put_chunk(to + place_by_columns(row, thread % kAcross),
                  b_by_columns(tile * kDepthRows + row, thread % kAcross), is_inside);
      }
    } else {
      load_tile<P::kTileN, P::kColumns>(tile, kBytesOfA, first_column, [&](int row, int chunk) {
        return problem.b(batch, row, chunk);
      });
    }
  }

  /// Asks L2 for the weights that the stages have no room for yet, 128 bytes at a time. The blocks
  /// of a column share the work.
  INLINE void prefetch_weights() const {
    constexpr int kLinesInDepth = (P::kDepthTiles - kAhead) * P::kTileChunks / 8;
    if constexpr (kLinesInDepth > 0) {
#pragma unroll 1
      for (unsigned line = first_row / P::kTileM * kThreads + thread;
           line < kLinesInDepth * P::kTileN; line += P::kTilesM * kThreads) {
        if constexpr (P::kByColumns) {
          constexpr int kAcross = P::kTileN / kChunkSize / 8;
          prefetch(b_by_columns(kAhead * kDepthRows + line / kAcross, line % kAcross * 8));
        } else {
          const unsigned chunk =
              (split * P::kDepthTiles + kAhead) * P::kTileChunks + line % kLinesInDepth * 8;
          prefetch(problem.b(batch, min(first_column + line / kLinesInDepth, P::kColumns - 1U),
                             min(chunk, P::kChunks - 1U)));
        }
      }
    }
  }

  INLINE unsigned row_of(int fragment) const { return (fragment * P::kWarpsM + warp_m) * 16; }
  INLINE unsigned column_of(int fragment) const { return (warp_n * kFragmentsN + fragment) * 8; }
  INLINE unsigned chunk_of(int step) const { return (step * P::kWarpsK + warp_k) * 2; }

  INLINE void load_a_fragments(unsigned (&a)[kFragmentsM][4], unsigned stage, int step) const {
#pragma unroll
    for (int i = 0; i < kFragmentsM; ++i) {
      load_fragment<kIsTf32>(a[i], stage + place_in_tile<P::kTileM>(row_of(i) + lane % 16,
                                                                    chunk_of(step) + lane / 16));
    }
  }

  /// Two fragments, from `first` on.
  INLINE void load_b_fragments(unsigned (&b)[4], unsigned tile, int first, int step) const {
    const unsigned depth = chunk_of(step) * kChunkSize;
    if constexpr (!P::kByColumns) {
      load_fragment<kIsTf32 && P::kRoundsB>(
          b, tile + place_in_tile<P::kTileN>(column_of(first) + lane % 16,
                                             chunk_of(step) + lane / 16));
    } else if constexpr (kIsTf32) {
#pragma unroll
      for (int at = 0; at < 4; ++at) {
        const unsigned column = column_of(first + at % 2) + lane / 4;
        const unsigned from =
            tile + place_by_columns(depth + at / 2 * 4 + lane % 4, column / 4) + column % 4 * 4;
        asm volatile("ld.shared.b32 %0, [%1];" : "=r"(b[at]) : "r"(from));
        b[at] = to_tf32(b[at]);
      }
    } else {
      const unsigned from = tile + place_by_columns(depth + lane / 16 * 8 + lane % 8,
                                                    column_of(first) / 8 + lane / 8 % 2);
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                   : "r"(from));
    }
  }

  INLINE void multiply_with_mma(Sums& sums, unsigned stage) const {
#pragma unroll
    for (int step = 0; step < kStepsPerWarp; ++step) {
      unsigned a[kFragmentsM][4];
      load_a_fragments(a, stage, step);
#pragma unroll
      for (int j = 0; j < kFragmentsN; j += 2) {
        unsigned b[4];
        load_b_fragments(b, stage + kBytesOfA, j, step);
#pragma unroll
        for (int i = 0; i < kFragmentsM; ++i) {
          mma<P::kMath>(sums[i][j], a[i], b[0], b[2]);
          mma<P::kMath>(sums[i][j + 1], a[i], b[1], b[3]);
        }
      }
    }
  }

  /// Without tensor cores. Each thread computes the sums that `mma` would give it.
  INLINE void multiply_with_fma(Sums& sums, unsigned stage) const {
    const auto chunk_at = [&](unsigned address) {
      return *reinterpret_cast<const float4*>(dynamic_shared + (address - shared));
    };
#pragma unroll 1
    for (int half = 0; half < 2 * kStepsPerWarp; ++half) {
      const unsigned chunk = chunk_of(half / 2) + half % 2;
#pragma unroll
      for (int j = 0; j < kFragmentsN; ++j)
#pragma unroll
        for (int i = 0; i < kFragmentsM; ++i) {
#pragma unroll
          for (int e = 0; e < 4; ++e) {
            const float4 a =
                chunk_at(stage + place_in_tile<P::kTileM>(row_of(i) + e / 2 * 8 + lane / 4, chunk));
            const float4 b =
                chunk_at(stage + kBytesOfA +
                         place_in_tile<P::kTileN>(column_of(j) + lane % 4 * 2 + e % 2, chunk));
            sums[i][j][e] =
                fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sums[i][j][e]))));
          }
        }
    }
  }

  /// Starts the products of one of a tile's `kParts`. TF32 takes A through registers, to round it.
  INLINE void start_wgmma(Sums& sums, unsigned stage, int part) const {
    constexpr int kSteps = kStepsPerWarp / kParts;
    unsigned a[kSteps][kFragmentsM][4];
    if constexpr (kIsTf32) {
#pragma unroll
      for (int at = 0; at < kSteps; ++at) load_a_fragments(a[at], stage, part * kSteps + at);
    }
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int at = 0; at < kSteps * kFragmentsM; ++at) {
      const int i = at % kFragmentsM;
      const unsigned chunk = chunk_of(part * kSteps + at / kFragmentsM);
      const unsigned b = stage + kBytesOfA + place_in_tile<P::kTileN>(column_of(0), chunk);
      if constexpr (kIsTf32) {
        P::wgmma(sums[i], a[at / kFragmentsM][i], tile_descriptor(b));
      } else {
        const unsigned rows = stage + place_in_tile<P::kTileM>(row_of(i) / 64 * 64, chunk);
        P::wgmma(sums[i], tile_descriptor(rows), tile_descriptor(b));
      }
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  template <int kPending>
  INLINE void wait_for_wgmma(Sums& sums) const {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
    // Keeps the compiler from reading a sum before the wait.
    if constexpr (kPending == 0) {
#pragma unroll
      for (auto& row : sums)
#pragma unroll
        for (auto& fragment : row)
#pragma unroll
          for (Sum& sum : fragment) {
            asm volatile("" : "+f"(sum)::"memory");
          }
    }
  }

  INLINE void multiply(Sums& sums) const {
#pragma unroll 1
    for (int tile = 0; tile < P::kDepthTiles; ++tile) {
      wait_for_copies<kAhead - 1>();
      if constexpr (P::kUsesWgmma) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
      __syncthreads();
      const unsigned stage = shared + tile % P::kStages * kStageBytes;
      if constexpr (P::kUsesWgmma) start_wgmma(sums, stage, 0);
      if (kAhead < P::kDepthTiles && tile + kAhead < P::kDepthTiles) {
        load_a(tile + kAhead);
        load_b(tile + kAhead);
      }
      commit_copies();
      if constexpr (P::kUsesWgmma) {
        if constexpr (kParts > 1) {
          wait_for_wgmma<1>(sums);
          start_wgmma(sums, stage, 1);
        }
        wait_for_wgmma<kStagesInUse - 1>(sums);
      } else if constexpr (P::kMath == Math::float32) {
        multiply_with_fma(sums, stage);
      } else {
        multiply_with_mma(sums, stage);
      }
    }
    if constexpr (P::kUsesWgmma) wait_for_wgmma<0>(sums);
  }

  static INLINE void synchronize() {
    if constexpr (P::kSplit == 1) {
      __syncthreads();
    } else {
      asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
    }
  }

  /// Writes each sum to the shared memory of the block that finishes its row.
  INLINE void exchange(const Sums& sums) const {
    if constexpr (P::kSeparatesSums) asm volatile("barrier.cluster.wait;" ::: "memory");
    if constexpr (!P::kSeparatesSums) synchronize();
#pragma unroll
    for (int i = 0; i < 2 * kFragmentsM; ++i) {
      const unsigned row = row_of(i / 2) + i % 2 * 8 + lane / 4;
      const unsigned part = split * P::kWarpsK + warp_k;
      unsigned to = shared + kSumsOffset +
                    ((part * kOwnRows + row % kOwnRows) * kPitch + column_of(0) + lane % 4 * 2) * 4;
      if constexpr (P::kSplit > 1)
        asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(to) : "r"(row / kOwnRows));
#pragma unroll
      for (int j = 0; j < kFragmentsN; ++j) {
        const unsigned low = bits_of(sums[i / 2][j][i % 2 * 2]);
        const unsigned high = bits_of(sums[i / 2][j][i % 2 * 2 + 1]);
        if constexpr (P::kSplit > 1) {
          asm volatile("st.shared::cluster.v2.b32 [%0], {%1,%2};" ::"r"(to + j * 32), "r"(low),
                       "r"(high));
        } else {
          asm volatile("st.shared.v2.b32 [%0], {%1,%2};" ::"r"(to + j * 32), "r"(low), "r"(high));
        }
      }
    }
    synchronize();
  }

  INLINE auto start_item(int round) const {
    struct alignas(P::kVector < 4 ? 4 * P::kVector : 16) Vector {
      Sum sum[P::kVector];
    };
    const unsigned item = round * kThreads + thread;
    const unsigned row = first_row + split * kOwnRows + item / kItemsPerRow;
    const unsigned column = first_column / P::kVector + item % kItemsPerRow;
    const bool exists =
        (kOwnRows * kItemsPerRow % kThreads == 0 || item < kOwnRows * kItemsPerRow) &&
        (P::kRows % P::kTileM == 0 || row < P::kRows) &&
        (P::kColumns % P::kTileN == 0 || column < P::kColumns / P::kVector);
    const auto finish = problem.epilogue(batch, exists ? row : 0, exists ? column : 0);
    return [=] {
      if (!exists) return;
      const char* first = dynamic_shared + kSumsOffset +
                          (item / kItemsPerRow * kPitch + item % kItemsPerRow * P::kVector) * 4;
      Vector total = *reinterpret_cast<const Vector*>(first);
#pragma unroll
      for (int part = 1; part < P::kSplit * P::kWarpsK; ++part) {
        const Vector next = *reinterpret_cast<const Vector*>(first + part * kOwnRows * kPitch * 4);
#pragma unroll
        for (int e = 0; e < P::kVector; ++e) total.sum[e] += next.sum[e];
      }
      finish(total.sum);
    };
  }

  /// False if all of the tile's rows lie past a run-time size. The blocks of a cluster agree.
  INLINE bool is_needed() const {
    bool found = false;
    for (unsigned row = thread; row < P::kTileM; row += kThreads)
      found |= problem.is_needed(batch, min(first_row + row, P::kRows - 1U));
    return __syncthreads_or(found);
  }

  INLINE void run() const {
    if constexpr (P::kSkipsRows) {
      if (!is_needed()) return wait_for_inputs(problem.is_independent);
    }
    // No block may write to another's shared memory before that one has started.
    if constexpr (P::kSeparatesSums) asm volatile("barrier.cluster.arrive.relaxed;");
    if constexpr (P::kHasWeights) {
#pragma unroll 1
      for (int tile = 0; tile < kAhead; ++tile) load_b(tile);
      prefetch_weights();
    }
    wait_for_inputs(problem.is_independent);
#pragma unroll 1
    for (int tile = 0; tile < kAhead; ++tile) {
      load_a(tile);
      if constexpr (!P::kHasWeights) load_b(tile);
      commit_copies();
    }
    Sums sums = {};
    const auto start = [&](int round) { return start_item(round); };
    if constexpr (kItemRounds <= 2) {
      const auto finish = start_items<kItemRounds>(start, 0);
      multiply(sums);
      exchange(sums);
      finish();
    } else {
      constexpr int kAtOnce =
          kItemRounds % 4 == 0 && P::kHasLightEpilogue ? 4 : 2 - kItemRounds % 2;
      multiply(sums);
      exchange(sums);
#pragma unroll 1
      for (int round = 0; round < kItemRounds; round += kAtOnce)
        start_items<kAtOnce>(start, round)();
    }
  }
};
