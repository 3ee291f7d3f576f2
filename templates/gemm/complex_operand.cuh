// A complex product is a real one with twice the terms and twice the columns. A's parts lie along k, and C's along n. An
// element x + iy of B stands for the real block
//      x   y
//     -y   x
// which makes four real products. The tiles are copied as they are stored, and those blocks arise as they are read.
// Reads: p.a.conjugated, p.b.conjugated.
template <Matrix M, bool TURN, bool SHIFT, int VECTOR, int PAD, int THREADS> struct Operand {
    static_assert(!TURN && !SHIFT, "a tile keeps its orientation, and complex numbers are aligned");
    typedef typename Stored<M>::Type T;
    static constexpr bool K_MAJOR = M == A ? A_K_MAJOR : B_K_MAJOR, GATHERED = true, CONJUGATED = M == A ? @(p.a.conjugated) : @(p.b.conjugated);
    static constexpr int EACH = M == A ? 1 : 2, POSITIONS = (M == A ? TILE_M : TILE_N) / EACH; // real positions for each stored one, and those
    static constexpr int ROWS = K_MAJOR ? POSITIONS : TILE_K / 2, COLUMNS = K_MAJOR ? TILE_K : 2 * POSITIONS;
    static constexpr int STRIDE = COLUMNS + PAD, ELEMENTS = ROWS * STRIDE;

    const T *origin;
    int stride, positions_left, k_left;

    INLINE Operand(const Problem &problem, const Piece &piece, int = 0) : stride(problem.leading[M]), k_left(problem.k - piece.first_k) {
        const int position = (M == A ? piece.row : piece.column) / EACH;
        positions_left = (M == A ? problem.m : problem.n) / EACH - position;
        origin = problem.operand<M>() + Addressing::start<M>(problem, piece.batch) +
                 (K_MAJOR ? (long long)position * stride + piece.first_k : (long long)(piece.first_k / 2) * stride + 2 * position);
    }

    // Of the real part.
    static INLINE int offset(unsigned position, unsigned k) { return position / EACH * (K_MAJOR ? STRIDE : 2) + k / 2 * (K_MAJOR ? 2 : STRIDE); }

    static INLINE unsigned is_imaginary(unsigned position, unsigned k) { return (M == A ? k : position ^ k) % 2; }
    static INLINE unsigned is_negated(unsigned position, unsigned k) { return is_imaginary(position, k) & (CONJUGATED ^ (M == B ? k : 0)); }

    static INLINE T element(const T *tile, unsigned position, unsigned k) {
        const T part = tile[offset(position, k) + is_imaginary(position, k)];
        return is_negated(position, k) ? -part : part;
    }

    // As for a real operand. The constants are even. The sign depends on the lane, so its bit is flipped, which takes no f64 instruction.
    template <typename Word> INLINE Word gather(const T *tile, unsigned first, unsigned lane, int position, int k) const {
        const unsigned own_position = first + lane / 4, own_k = lane % 4;
        const T *const mine = tile + offset(own_position, own_k) + is_imaginary(own_position, own_k);
        auto words = bits_as<Vector<unsigned, sizeof(T) / 4>>(mine[offset(position, k)]);
        words.at[sizeof(T) / 4 - 1] ^= is_negated(own_position, own_k) << 31;
        return bits_as<Word>(words);
    }

    INLINE void fetch(T *tile, int step, unsigned thread) const {
        typedef TileCopy<ROWS, COLUMNS, THREADS, gcd(VECTOR, COLUMNS), STRIDE, 1> Copy;
        const int depth = k_left - step * TILE_K, rows = K_MAJOR ? positions_left : depth / 2, columns = K_MAJOR ? depth : 2 * positions_left;
        const T *const corner = origin + (K_MAJOR ? step * TILE_K : (long long)(step * (TILE_K / 2)) * stride);
        if (((M == A ? RAGGED_M : RAGGED_N) || RAGGED_K) && (rows < ROWS || columns < COLUMNS)) Copy::template run<true, true>(tile, corner, stride, rows, columns, thread);
        else Copy::template run<false, false>(tile, corner, stride, rows, columns, thread);
    }
};
