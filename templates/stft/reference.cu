// The definition of the STFT, its inverse and their gradients, with a thread for each element of the output, or a warp for each mel.
// Every transform is a plain sum, so this is far slower than an FFT.
//
//     signal: batch x length    window: win    spectrum, mask: batch x frames x row    out: like one of those
//     mel_bands: mels x 2, each filter's first bin and count    mel_weights: bins x mels

struct Bin {
    double real, imaginary;
};

// Calls work(frame, i) for each weight i of the window that lies on a position of the signal or its padding. A window
// that is shorter than the frame lies in its middle.
template <typename Work> __device__ void for_each_cover(const Problem &p, long long position, Work work) {
    const long long at = position + p.padding - (p.nfft - p.win) / 2;
    for (long long i = at % p.hop; i >= 0 && i <= at && i < p.win; i += p.hop)
        if ((at - i) / p.hop < p.frames) work((at - i) / p.hop, i);
}

// What an inverse multiplies a sample by. A sample that no window covers is zero.
__device__ double levelling(const Problem &p, const Tensors &t, long long position) {
    double sum = 0;
    for_each_cover(p, position, [&](long long, long long i) { sum += t.window(i) * t.window(i); });
    return sum == 0 ? 0 : 1 / (sum * p.scale * p.nfft);
}

// How often an inverse counts a bin. It reads only the lower half, and the rest follows by symmetry.
__device__ double multiplicity(const Problem &p, long long bin) { return 2 * bin > p.nfft ? 0 : bin == 0 || 2 * bin == p.nfft ? 1 : 2; }

__device__ double angle_of(const Problem &p, long long bin, long long i) { return 6.283185307179586 * (bin * ((p.nfft - p.win) / 2 + i) % p.nfft) / p.nfft; }

__device__ double padded_sample(const Problem &p, const Tensors &t, long long batch, long long position) {
    const bool is_inside = position >= 0 && position < p.length;
    if (p.direction == Direction::inverse_grad) return is_inside ? t.signal(batch, position) * levelling(p, t, position) : 0;
    if (!is_inside && p.pad_mode == PadMode::zeros) return 0;
    return p.scale * t.signal(batch, is_inside ? position : position < 0 ? -position : 2 * (p.length - 1) - position);
}

// SHARERS neighbouring threads share out the terms.
template <int SHARERS> __device__ Bin fourier_bin(const Problem &p, const Tensors &t, long long batch, long long frame, long long bin) {
    const double factor = p.direction == Direction::inverse_grad ? multiplicity(p, bin) : 1;
    Bin sum = {0, 0};
    for (long long i = threadIdx.x % SHARERS; i < p.win; i += SHARERS) {
        const double sample = factor * t.window(i) * padded_sample(p, t, batch, frame * p.hop - p.padding + (p.nfft - p.win) / 2 + i);
        sum.real += sample * cos(angle_of(p, bin, i));
        sum.imaginary -= sample * sin(angle_of(p, bin, i));
    }
    for (int apart = SHARERS / 2; apart > 0; apart /= 2)
        sum = {sum.real + __shfl_xor_sync(~0u, sum.real, apart), sum.imaginary + __shfl_xor_sync(~0u, sum.imaginary, apart)};
    return sum;
}

// The windowed frames of the spectrum, added up at one position.
__device__ double overlaps(const Problem &p, const Tensors &t, long long batch, long long position) {
    double sum = 0;
    for_each_cover(p, position, [&](long long frame, long long i) {
        for (long long k = 0; k < p.row; k++) {
            Bin bin = {t.spectrum(batch, frame, k), t.spectrum.imaginary(batch, frame, k)};
            const Bin mask = {t.mask ? t.mask(batch, frame, k) : 1, p.mask == Mask::complex ? t.mask.imaginary(batch, frame, k) : 0};
            bin = {bin.real * mask.real - bin.imaginary * mask.imaginary, bin.real * mask.imaginary + bin.imaginary * mask.real};
            const double factor = p.direction == Direction::inverse ? multiplicity(p, k) : 1;
            sum += factor * t.window(i) * (bin.real * cos(angle_of(p, k, i)) - bin.imaginary * sin(angle_of(p, k, i)));
        }
    });
    return sum;
}

// A gradient also gains what falls on each reflection of the sample.
__device__ double signal_at(const Problem &p, const Tensors &t, long long batch, long long position) {
    double sum = overlaps(p, t, batch, position);
    if (p.direction == Direction::inverse) return sum * levelling(p, t, position);
    const long long reflected = p.pad_mode == PadMode::reflect ? p.padding : 0, from_end = p.length - 1 - position;
    if (position > 0 && position <= reflected) sum += overlaps(p, t, batch, -position);
    if (from_end > 0 && from_end <= reflected) sum += overlaps(p, t, batch, p.length - 1 + from_end);
    return p.scale * sum;
}

__device__ double level_of(Bin bin, bool magnitude) {
    const double power = bin.real * bin.real + bin.imaginary * bin.imaginary;
    return magnitude ? sqrt(power) : power;
}

extern "C" __global__ void reference(Problem p, Tensors t) {
    FOR_EACH(element, u64(t.spectrum ? p.batch * p.length : 0))
        t.out(element / p.length, element % p.length) = signal_at(p, t, element / p.length, element % p.length);
    const long long elements = t.signal ? p.batch * p.frames * p.row : 0;
    FOR_EACH(element, u64(p.mels == 0 ? elements : 0)) {
        const long long batch = element / p.row / p.frames, frame = element / p.row % p.frames, i = element % p.row;
        const Bin bin = fourier_bin<1>(p, t, batch, frame, i);
        t.out(batch, frame, i) = p.output == Output::complex ? bin.real : level_of(bin, p.output == Output::magnitude);
        if (p.output == Output::complex) t.out.imaginary(batch, frame, i) = bin.imaginary;
    }
    FOR_EACH(thread, u64(p.mels > 0 ? 32 * elements : 0)) {
        const long long element = thread / 32, batch = element / p.row / p.frames, frame = element / p.row % p.frames, i = element % p.row;
        const long long first_bin = t.mel_bands(i, 0), count = t.mel_bands(i, 1);
        double mel = 0;
        for (long long j = 0; j < count; j++)
            mel += t.mel_weights(j, i) * level_of(fourier_bin<32>(p, t, batch, frame, first_bin + j), p.mel_of == MelOf::magnitude);
        if (thread % 32 == 0) t.out(batch, frame, i) = p.output == Output::log_mel ? log(fmax(mel, p.clamp)) / log(p.log_base) : mel;
    }
}
