// Stores a product whose rows are interleaved in C, as the phases of a transposed convolution are. Element (row, column)
// goes to place column * WAYS + row % WAYS - SHIFT of C's row `row / WAYS`, if that row is long enough to have it.
//
// A warp's 16 x STORE_WIDTH accumulators are thus a few long lines of C, which it gathers in a box in shared memory.
// Each line is rotated there by its misalignment, so that a 16-byte unit of the box is one of C. The line's two ends
// share the first unit, and are stored by elements.
// Reads: p.c, p.tap_channels.
struct Storer {
    static constexpr int WAYS = @(p.c.ways), SHIFT = @(p.c.shift), LINES = 16 / WAYS, LINE = STORE_WIDTH * WAYS;
    static constexpr int FULL_WAYS = @(p.c.full_ways), MISSING = @(p.tap_channels); // in the other ways, A's rows start with so many zeros
    static constexpr int UNIT = 16 / sizeof(TypeC), UNITS = LINE / UNIT;
    static_assert(16 % WAYS == 0 && STAGING == 1 && !TMA_STORES, "a warp has whole lines, and one box");
    static_assert(!READS_C && !RESIDUAL && BIAS != Per::column && SCALES == Per::none, "only a bias and an activation are applied");
    Layout layout;
    unsigned warp, lane;

    // The lines that one instruction fills start in different banks.
    INLINE TypeC *element(unsigned line, unsigned place) const {
        const unsigned swizzle = line * 8 * WAYS % least(LINE, 128 / int(sizeof(TypeC)));
        return reinterpret_cast<TypeC *>(layout.memory + (layout.box(warp, 0) - layout.base)) + line * LINE + (place % LINE ^ swizzle);
    }

    // The lines of one box. `first` is where each starts in its row of C, and may be negative.
    struct Lines {
        TypeC *corner;
        int count, first, length;

        INLINE TypeC *start(unsigned line) const { return corner + line * (long long)length; }
    };

    static INLINE float bias_of(const Problem &problem, int batch, int row) {
        return BIAS == Per::row ? widened(read_constant(problem.bias + Addressing::first_bias(batch) + min(row, problem.m - 1) / WAYS)) : 0;
    }

    static INLINE TypeC finished(const Problem &problem, float sum, float bias) {
        return narrowed<TypeC>(activate(ACTIVATION, BIAS == Per::row ? sum + bias : sum, problem.beta));
    }

    // Returns the sum of the lane's accumulators, which is NaN if one of them is.
    INLINE float fill(const Lines &lines, const Problem &problem, const float (&biases)[2], const Accumulator *accumulators) const {
        float totals[2] = {};
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const unsigned row = lane / 4 + 8 * half, place = misalignment(lines.start(row / WAYS)) + lane % 4 * 2 * WAYS + row % WAYS;
#pragma unroll
            for (int i = 0; i < STORE_WIDTH / 4; i++) {
                const float sum = accumulators[i / 2 * 4 + 2 * half + i % 2];
                *element(row / WAYS, place + (i / 2 * 8 + i % 2) * WAYS) = finished(problem, sum, biases[half]);
                totals[half] += sum;
            }
        }
        return totals[0] + totals[1];
    }

    // Those zeros turn an infinity or a NaN of B into a NaN that does not belong in C. The lane makes those of its own again, without them.
    INLINE void remake_nans(const Lines &lines, const Problem &problem, int batch, int row, int column) const {
#pragma unroll 1
        for (int i = 0; i < STORE_WIDTH / 2; i++) {
            const int down = lane / 4 + i / 2 % 2 * 8, across = i / 4 * 8 + lane % 4 * 2 + i % 2;
            TypeC *const made = element(down / WAYS, misalignment(lines.start(down / WAYS)) + across * WAYS + down % WAYS);
            if (down % WAYS < FULL_WAYS || row + down >= problem.m || column + across >= problem.n || widened(*made) == widened(*made)) continue;
            const T *const a = problem.a + Addressing::start<A>(problem, batch) + (row + down) * (long long)problem.leading[A];
            const T *const b = problem.b + Addressing::start<B>(problem, batch) + (column + across) * (long long)problem.leading[B];
            float sum = 0;
#pragma unroll 1
            for (int k = MISSING; k < problem.k && sum == sum; k++) sum += widened(a[k]) * widened(b[k]);
            *made = finished(problem, sum, bias_of(problem, batch, row + down));
        }
    }

    INLINE void drain(const Lines &lines) const {
        Vector<TypeC, UNIT> units[LINES * UNITS / 32];
#pragma unroll
        for (int i = 0; i < LINES * UNITS; i += 32) units[i / 32] = vector_at<UNIT>(element((i + lane) / UNITS, (i + lane) % UNITS * UNIT));
#pragma unroll
        for (int i = 0; i < LINES * UNITS; i += 32) {
            const int line = (i + lane) / UNITS, place = (i + lane) % UNITS * UNIT;
            const int rotation = misalignment(lines.start(line));
            if (line < lines.count && place >= rotation) vector_at<UNIT>(lines.start(line) + place - rotation) = units[i / 32];
        }
#pragma unroll
        for (int i = 0; i < LINES * UNIT; i += 32) {
            const int line = (i + lane) / UNIT, place = (i + lane) % UNIT;
            const unsigned rotation = misalignment(lines.start(line));
            if (line < min(lines.count, LINES) && rotation > 0) lines.start(line)[(place - rotation) % LINE] = *element(line, place);
        }
    }

    // For a box that reaches beyond either end of C's rows.
    INLINE void drain_with_care(const Lines &lines) const {
#pragma unroll 1
        for (int i = lane; i < min(lines.count, LINES) * LINE; i += 32) {
            TypeC *const start = lines.start(i / LINE);
            if (unsigned(lines.first) + i % LINE < unsigned(lines.length)) start[i % LINE] = *element(i / LINE, i % LINE + misalignment(start));
        }
    }

    // Stores a strip of 16 x TILE_N.
    INLINE void store(const Problem &problem, const TensorMap &, int batch, int row, int column, const Accumulator *accumulators) const {
        if (RAGGED_M && row >= problem.m) return;
        const float biases[2] = {bias_of(problem, batch, row + lane / 4), bias_of(problem, batch, row + lane / 4 + 8)};
        TypeC *const rows = problem.c + Addressing::start<C>(problem, batch) + row / WAYS * (long long)problem.leading[C];
#pragma unroll
        for (int c = 0; c < TILE_N; c += STORE_WIDTH) {
            if (column + c >= problem.n) break;
            const int first = (column + c) * WAYS - SHIFT;
            const Lines lines = {rows + first, RAGGED_M ? (problem.m - row) / WAYS : LINES, first, problem.leading[C]};
            __syncwarp();
            const float total = fill(lines, problem, biases, accumulators + c / 2);
            if (FULL_WAYS < WAYS && total != total) remake_nans(lines, problem, batch, row, column + c);
            __syncwarp();
            if (first >= 0 && first <= lines.length - LINE) drain(lines);
            else drain_with_care(lines);
        }
    }

    INLINE void finish() const {}
};
