// The definition of the STFT, with a thread for each element of the output. A bin is a plain sum over
// the frame, so this is far slower than an FFT.
//
//     signal: batch x length    window: win    out: batch x frames x row
//     mel_bands: mels x 2, each filter's first bin and count    mel_weights: bins x mels

struct Bin {
    double real, imaginary;
};

__device__ double padded_sample(const Problem &p, const Tensors &t, long long batch, long long position) {
    if (position >= 0 && position < p.length) return t.signal(batch, position);
    return p.pad_mode == PadMode::zeros ? 0 : t.signal(batch, position < 0 ? -position : 2 * (p.length - 1) - position);
}

// A window that is shorter than the frame lies in its middle.
__device__ Bin fourier_bin(const Problem &p, const Tensors &t, long long batch, long long frame, long long bin) {
    Bin sum = {0, 0};
    for (long long i = 0; i < p.win; i++) {
        const long long in_frame = (p.nfft - p.win) / 2 + i;
        const double sample = p.scale * t.window(i) * padded_sample(p, t, batch, frame * p.hop - p.padding + in_frame);
        const double angle = -6.283185307179586 * (bin * in_frame % p.nfft) / p.nfft;
        sum.real += sample * cos(angle);
        sum.imaginary += sample * sin(angle);
    }
    return sum;
}

__device__ double level_of(Bin bin, bool magnitude) {
    const double power = bin.real * bin.real + bin.imaginary * bin.imaginary;
    return magnitude ? sqrt(power) : power;
}

extern "C" __global__ void reference(Problem p, Tensors t) {
    FOR_EACH(element, u64(p.batch * p.frames * p.row)) {
        const long long batch = element / p.row / p.frames, frame = element / p.row % p.frames, i = element % p.row;
        const auto out = t.out(batch, frame, i);
        if (p.mels == 0) {
            const Bin bin = fourier_bin(p, t, batch, frame, i);
            out = p.output == Output::complex ? bin.real : level_of(bin, p.output == Output::magnitude);
            if (p.output == Output::complex) t.out.imaginary(batch, frame, i) = bin.imaginary;
            continue;
        }
        const long long first_bin = t.mel_bands(i, 0), count = t.mel_bands(i, 1);
        double mel = 0;
        for (long long j = 0; j < count; j++)
            mel += t.mel_weights(j, i) * level_of(fourier_bin(p, t, batch, frame, first_bin + j), p.mel_of == MelOf::magnitude);
        out = p.output == Output::log_mel ? log(fmax(mel, p.clamp)) / log(p.log_base) : mel;
    }
}
