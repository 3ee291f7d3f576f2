/* libtune: finds and launches the kernels that the `tune` command has stored.
 *
 *     tune_db *db;
 *     tune_kernel *kernel;
 *     tune_open(NULL, &db);
 *     tune_find(db, "gemm m=4096 n=4096 k=4096 dtype=bf16 layout=nt", &kernel);
 *     tune_argument arguments[] = {tune_buffer("a", a), tune_buffer("b", b), tune_buffer("c", c)};
 *     tune_launch(kernel, arguments, 3, NULL, stream);
 *     tune_close(db);
 *
 * Every call works in the calling thread's current CUDA context and may be made from any thread.
 * The library never prints and never exits.
 *
 * A struct that starts with `size` may grow in later releases, by fields whose default is zero. */
#ifndef TUNE_H
#define TUNE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TUNE_VERSION "0.2.0"
#define TUNE_API __attribute__((visibility("default")))

typedef enum tune_status {
    TUNE_OK = 0,
    TUNE_MISS = 1,            /* no stored kernel is valid for the problem on this GPU */
    TUNE_BAD_ARGUMENT = 2,    /* nothing was launched */
    TUNE_BAD_DATABASE = 3,    /* unreadable, damaged, foreign, or from a later release */
    TUNE_BAD_PLAN = 4,        /* a stored plan is damaged or from a later release */
    TUNE_NO_DRIVER = 5,       /* no NVIDIA driver, no GPU, or a missing CUDA library */
    TUNE_NO_CONTEXT = 6,      /* the calling thread has no current CUDA context */
    TUNE_CUDA_ERROR = 7,      /* the driver refused a call */
    TUNE_OUT_OF_MEMORY = 8,   /* on the host or on the GPU */
    TUNE_SYSTEM_ERROR = 9,    /* the operating system refused a call */
    TUNE_DRIVER_TOO_OLD = 10, /* the kernel was compiled by a later CUDA than the driver's */
    TUNE_STRICT_MISS = 11,    /* in place of TUNE_MISS, with TUNE_STRICT */
    TUNE_VENDOR_FASTER = 12   /* with TUNE_YIELD_TO_VENDOR; nothing was launched */
} tune_status;

typedef struct tune_db tune_db;
typedef struct tune_kernel tune_kernel;

/* The same type as CUstream and cudaStream_t. NULL is the default stream. */
typedef struct CUstream_st *tune_stream;

/* The library's version, which may be later than the header's TUNE_VERSION. */
TUNE_API const char *tune_version(void);

/* What went wrong in this thread's last failed call. Valid until its next call. */
TUNE_API const char *tune_message(void);

/* Opens a database for reading. A NULL `path` means $TUNE_DB, or else tune/tune.db in the XDG
 * data folder. A file that does not exist opens as an empty database, where every search misses.
 * If $TUNE_RECORD names a file, the problems that miss are added to it, for `tune --missed`. */
TUNE_API tune_status tune_open(const char *path, tune_db **db);

/* With TUNE_STRICT, a missing database is TUNE_BAD_DATABASE and a miss is TUNE_STRICT_MISS, so that
 * neither passes quietly; TUNE_STRICT=1 in the environment sets it too. With TUNE_YIELD_TO_VENDOR,
 * a winner that was slower than NVIDIA's library gives TUNE_VENDOR_FASTER. With
 * TUNE_PREFER_ENERGY, or TUNE_OBJECTIVE=energy in the environment, a problem's winner for energy is
 * launched if it has one. */
enum { TUNE_STRICT = 1, TUNE_YIELD_TO_VENDOR = 2, TUNE_PREFER_ENERGY = 4 };
TUNE_API tune_status tune_open_with(const char *path, unsigned options, tune_db **db);

/* Frees the database and every kernel found in it. Call it after their launches have finished
 * and before their contexts are destroyed. NULL is allowed. */
TUNE_API void tune_close(tune_db *db);

/* Finds the kernel that was verified for `problem` on the current context's GPU, or returns
 * TUNE_MISS. A problem is an operation and its fields, as in "gemm m=1..64 n=4096 k=4096".
 * The kernel belongs to `db`; asking again for the same problem gives the same kernel. */
TUNE_API tune_status tune_find(tune_db *db, const char *problem, tune_kernel **kernel);

typedef enum tune_argument_type { TUNE_BUFFER = 1, TUNE_INTEGER, TUNE_REAL } tune_argument_type;

typedef struct tune_argument {
    const char *name;
    tune_argument_type type;
    const void *buffer; /* in device memory */
    int64_t integer;
    double real;
} tune_argument;

static inline tune_argument tune_buffer(const char *name, const void *buffer) {
    const tune_argument argument = {name, TUNE_BUFFER, buffer, 0, 0};
    return argument;
}

static inline tune_argument tune_integer(const char *name, int64_t integer) {
    const tune_argument argument = {name, TUNE_INTEGER, NULL, integer, 0};
    return argument;
}

static inline tune_argument tune_real(const char *name, double real) {
    const tune_argument argument = {name, TUNE_REAL, NULL, 0, real};
    return argument;
}

/* Queues the kernel on `stream`. Arguments are buffers, scalars and ranged sizes, in any order;
 * a scalar that is left out has the value from the problem given to tune_find. Arguments that
 * the kernel was not verified for give TUNE_BAD_ARGUMENT before anything is launched.
 *
 * `workspace` is device memory of tune_workspace_size() bytes, aligned to 256, with any contents.
 * With NULL the library keeps one for each stream, and for each graph that is captured. */
TUNE_API tune_status tune_launch(tune_kernel *kernel, const tune_argument *arguments, size_t count,
                                 void *workspace, tune_stream stream);

/* Enough for every size in the kernel's ranges. Often 0. */
TUNE_API size_t tune_workspace_size(const tune_kernel *kernel);

/* How a call, such as tune_call or tune_gemm, gets scratch memory. All zero leaves it to the
 * library. */
typedef struct tune_workspace {
    void *memory; /* the caller's, as for tune_launch */
    size_t bytes;
    size_t *query; /* if set, the call finds its kernel and stores the bytes needed, but launches
                      nothing */
} tune_workspace;

/* Finds the kernel for any operation and queues it, or returns TUNE_MISS. `problem` names the
 * operation and some of its fields. The arguments are its buffers and its other fields, with a word
 * as its enum's value. The buffers' addresses decide the alignment, a buffer such as "bias" turns
 * its field on, and a NULL buffer is left out. `workspace` may be NULL. */
TUNE_API tune_status tune_call(tune_db *db, const char *problem, const tune_argument *arguments,
                               size_t count, const tune_workspace *workspace, tune_stream stream);

/* The tuned parameters, as in "family=simt,tile_m=128,...". The text belongs to the kernel. */
TUNE_API const char *tune_kernel_config(const tune_kernel *kernel);

typedef enum tune_match {
    TUNE_MATCH_EXACT = 1, /* tuned for these sizes on this GPU model */
    TUNE_MATCH_RANGE,     /* tuned on this GPU model for the narrowest range that holds them */
    TUNE_MATCH_SIBLING,   /* tuned for the problem on another model of the same architecture */
    TUNE_MATCH_NEAREST    /* tuned for other sizes or strides: advice only */
} tune_match;

typedef struct tune_info {
    size_t size; /* set to sizeof(tune_info) before the call, so that the struct can grow */
    tune_match match;
    int launchable;        /* whether tune_find would return this kernel */
    int vendor_faster;     /* whether NVIDIA's library beat it */
    double time_us;        /* as measured for `problem` on `gpu` */
    double vendor_time_us; /* NVIDIA's library in the same round, or 0 without a baseline */
    char gpu[128];
    char problem[1024];
    char config[1024];
} tune_info;

/* Reports the best known configuration and how it matched, or returns TUNE_MISS. `gpu` is a
 * model's name, such as "NVIDIA H200", and then no driver is needed; NULL means the current
 * context's GPU, or the first GPU if there is no context. */
TUNE_API tune_status tune_lookup(tune_db *db, const char *gpu, const char *problem,
                                 tune_info *info);

typedef enum tune_dtype {
    TUNE_AUTO = -1, /* of an output: the type that goes with the inputs */
    TUNE_F32 = 0,
    TUNE_F16 = 1,
    TUNE_BF16 = 2,
    TUNE_TF32 = 3, /* f32 in memory, multiplied with 11 bits */
    TUNE_F64 = 4,
    TUNE_E4M3 = 5,
    TUNE_F32X3 = 6, /* f32 in memory, multiplied on tensor cores in three parts */
    TUNE_I8,
    TUNE_U8,
    TUNE_I16,
    TUNE_U16,
    TUNE_I32,
    TUNE_U32,
    TUNE_I64,
    TUNE_U64,
    TUNE_C64,  /* a real and an imaginary f32 */
    TUNE_C32,  /* a real and an imaginary f16 */
    TUNE_C128, /* a real and an imaginary f64 */
    TUNE_C64X3 /* stored as TUNE_C64, and multiplied as TUNE_F32X3 is */
} tune_dtype;

typedef enum tune_role { TUNE_INPUT = 0, TUNE_OUTPUT, TUNE_IN_PLACE } tune_role;

typedef struct tune_tensor {
    size_t size; /* set to sizeof(tune_tensor) before the call, so that the struct can grow */
    tune_role role;
    tune_dtype dtype;
    const char *dtype_name; /* as PyTorch and NumPy have it, such as "float32" */
    int rank;
    int64_t shape[8], strides[8]; /* in elements, outermost first */
} tune_tensor;

/* Describes a tensor of a built-in operation's problem, such as "y" of "conv1d length=800 taps=5".
 * A range counts as its largest value. It needs no GPU. */
TUNE_API tune_status tune_shape(const char *problem, const char *name, tune_tensor *tensor);

/* The name of each of the problem's tensors in turn. NULL past the last, and for a bad problem. */
TUNE_API const char *tune_tensor_name(const char *problem, size_t index);

typedef enum tune_activation {
    TUNE_NO_ACTIVATION = 0,
    TUNE_RELU,
    TUNE_GELU, /* with erf */
    TUNE_GELU_TANH,
    TUNE_SILU,
    TUNE_LEAKY_RELU /* only for conv1d */
} tune_activation;

/* One scale for each operand; or one for each row of A and each column of B; or one for each
 * 1 x 128 block of A, stored k / 128 x m, and each 128 x 128 block of B, stored n / 128 x k / 128.
 */
typedef enum tune_scales {
    TUNE_NO_SCALES = 0,
    TUNE_TENSOR_SCALES,
    TUNE_ROW_SCALES,
    TUNE_BLOCK_SCALES
} tune_scales;

/* Whether B has the type of A, or is narrow weights as tune_pack_weights makes them. */
typedef enum tune_b_dtype { TUNE_B_AUTO = 0, TUNE_B_I4, TUNE_B_I8, TUNE_B_E2M1 } tune_b_dtype;

/* As a batch stride: each matrix starts rows * ld elements after the one before. */
#define TUNE_PACKED (-1)

/* Whether A, then B, is stored transposed: in TUNE_NT, A is m x k and B is stored n x k. */
typedef enum tune_layout {
    TUNE_NN = 0,
    TUNE_NT = 1,
    TUNE_TN = 2,
    TUNE_TT = 3,
    TUNE_NH, /* an H is the conjugate transpose */
    TUNE_TH,
    TUNE_HN,
    TUNE_HT,
    TUNE_HH
} tune_layout;

/* C = activation(alpha * scale_a * scale_b * A * B + beta * C + bias) + residual, row-major.
 * Start from TUNE_GEMM_DEFAULTS; pointers are to device memory. */
typedef struct tune_gemm_args {
    size_t size; /* sizeof(tune_gemm_args), so that the struct can grow */
    double alpha, beta;
    int64_t batch;
    int64_t stride_a, stride_b, stride_c; /* elements between matrices; 0 shares A or B */
    tune_dtype out_dtype;                 /* of C, the bias and the residual */
    tune_dtype dtype;
    tune_layout layout;
    tune_activation activation;
    tune_scales scales; /* for TUNE_E4M3 and TUNE_I8 */
    int atomics;        /* whether to allow a kernel whose results vary in their last bits */
    int64_t m, n, k;
    int64_t lda, ldb, ldc; /* elements between stored rows; 0 means no padding */
    const void *a, *b;
    void *c;
    const void *bias;     /* n values, or NULL */
    const void *residual; /* laid out like C, or NULL */
    const float *scale_a, *scale_b;
    tune_workspace workspace;
    /* With more than one, B, its scales and the bias are there for each. Expert i takes the rows of
     * A from offsets[i - 1], or 0, up to offsets[i]. Rows that none takes are left alone. */
    int64_t experts;
    const int32_t *offsets;
    int gate; /* whether B has 2n columns, and C = activation(first half) * second half + residual
               */
    tune_b_dtype b_dtype;
    int64_t scale_group; /* terms that share a narrow weight's scale; 0 means 128 */
    const void *b_scales, *b_offsets;
    int symmetric; /* whether narrow weights have no offsets */
} tune_gemm_args;

#define TUNE_GEMM_DEFAULTS                                                                         \
    {                                                                                              \
        sizeof(tune_gemm_args), 1, 0, 1, TUNE_PACKED, TUNE_PACKED, TUNE_PACKED, TUNE_AUTO,         \
            TUNE_F32, TUNE_NN, TUNE_NO_ACTIVATION, TUNE_NO_SCALES, 0, 0, 0, 0, 0, 0, 0, NULL,      \
            NULL, NULL, NULL, NULL, NULL, NULL, {NULL, 0, NULL}, 1, NULL, 0, TUNE_B_AUTO, 128,     \
            NULL, NULL, 0                                                                          \
    }

/* Finds the kernel for these sizes, strides and pointers and queues it, or returns TUNE_MISS.
 * With beta = 0, C is not read. With k = 0 or alpha = 0, C becomes beta * C and needs no stored
 * kernel, unless there is an epilogue: then k = 0 is refused. An empty C launches nothing. */
TUNE_API tune_status tune_gemm(tune_db *db, const tune_gemm_args *args, tune_stream stream);

/* How a checkpoint stores a layer with `columns` outputs and k inputs. Its codes are packed into
 * 32-bit words from the low bits up, and g is k / scale_group. */
typedef enum tune_checkpoint {
    TUNE_UNQUANTISED = 0, /* floats, columns x k, which are rounded to the nearest code */
    TUNE_GPTQ,    /* codes packed along k x columns; scales g x columns; zeros g x packed columns */
    TUNE_GPTQ_V2, /* the same, but its zeros are not stored less one */
    TUNE_AWQ,     /* codes k x packed columns; scales g x columns; zeros g x packed columns */
    TUNE_COMPRESSED_TENSORS, /* codes columns x packed k; scales columns x g; zeros packed columns x
                                g */
    TUNE_MXFP4 /* e2m1 codes columns x k / 2 bytes; e8m0 scales columns x k / 32 bytes */
} tune_checkpoint;

/* Start from zero, and set `size`. Every pointer is to host memory. */
typedef struct tune_pack_args {
    size_t size;
    tune_checkpoint checkpoint;
    tune_dtype float_dtype; /* of the checkpoint's floats: TUNE_F32, TUNE_F16 or TUNE_BF16 */
    const void *weights, *scales, *zeros; /* `zeros` may be NULL if the weights are symmetric */
    const int32_t *group_index;     /* GPTQ's g_idx, or NULL. One that permutes k is refused */
    void *b, *b_scales, *b_offsets; /* the results; tune_shape gives their sizes */
} tune_pack_args;

/* Packs one expert's weights, in format 1, for the problems that have the b_dtype, dtype, n, k,
 * gate, scale_group and symmetric of this text. Several experts' results follow one another. */
TUNE_API tune_status tune_pack_weights(const char *problem, const tune_pack_args *args);

/* Of x and y: batch x channels x length, or batch x length x channels. */
typedef enum tune_conv1d_layout { TUNE_NCL = 0, TUNE_NLC } tune_conv1d_layout;

/* What a call computes. The sizes are those of the forward pass in every direction. */
typedef enum tune_direction {
    TUNE_FORWARD = 0,
    TUNE_INPUT_GRAD,   /* the gradient of x, or of an STFT's signal */
    TUNE_WEIGHT_GRAD,  /* only for conv1d: dw, and dbias unless it is NULL */
    TUNE_INVERSE,      /* these two only for the STFT: the signal, from its spectrum */
    TUNE_INVERSE_GRAD, /* the gradient of that spectrum */
    TUNE_BIAS_GRAD     /* only for conv1d: dbias alone */
} tune_direction;

/* y = activation(conv1d(x, w) + bias) + residual, where conv1d is as in torch.nn.functional. Start
 * from TUNE_CONV1D_DEFAULTS; pointers are to device memory. A call ignores the pointers that only
 * another direction uses, so one struct can serve a layer's three calls. */
typedef struct tune_conv1d_args {
    size_t size; /* sizeof(tune_conv1d_args), so that the struct can grow */
    int64_t batch, cin, cout, stride, dilation, groups;
    int64_t length, taps, pad_left, pad_right;
    tune_dtype dtype; /* TUNE_F32, TUNE_TF32, TUNE_F16, TUNE_BF16 or TUNE_C64 */
    tune_conv1d_layout layout;
    tune_activation activation;
    int flip; /* whether to reverse the filter, for true convolution */
    const void *x;
    const void *w;    /* cout x cin / groups x taps, in either layout */
    const void *bias; /* cout values, or NULL */
    void *y;
    tune_workspace workspace;
    /* Elements between the rows of x, and between its signals; 0 means packed. A row is a channel,
     * or with TUNE_NLC the channels at one position. */
    int64_t row_stride, batch_stride;
    int no_fft; /* whether each output must depend on its own inputs alone, as with fft=0 */
    /* Whether the layer is a conv_transpose1d. Then w is cin x cout / groups x taps, the padding is
     * cut from the ends of y, and `out_pad` more outputs follow on the right. */
    int transposed;
    int64_t out_pad;
    double slope;         /* of TUNE_LEAKY_RELU, below zero */
    const void *residual; /* laid out like y, or NULL */
    /* The gradients are those of the sums, so they take no activation and no residual. Each is laid
     * out like the tensor that it belongs to, except that dx is always packed. */
    const void *dy;
    void *dx, *dw, *dbias;
    tune_direction direction;
    int real_taps; /* whether a TUNE_C64 signal's taps are f32, as with w_dtype=f32 */
    int64_t up;    /* puts up - 1 zeros between the samples first; 0 means 1 */
} tune_conv1d_args;

#define TUNE_CONV1D_DEFAULTS                                                                       \
    {                                                                                              \
        sizeof(tune_conv1d_args), 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, TUNE_F32, TUNE_NCL,                \
            TUNE_NO_ACTIVATION, 0, NULL, NULL, NULL, NULL, {NULL, 0, NULL}, 0, 0, 0, 0, 0, 0.01,   \
            NULL, NULL, NULL, NULL, NULL, TUNE_FORWARD, 0, 1                                       \
    }

/* Finds the kernel for these settings and pointers and queues it, or returns TUNE_MISS. An empty
 * batch launches nothing. */
TUNE_API tune_status tune_conv1d(tune_db *db, const tune_conv1d_args *args, tune_stream stream);

/* The length of one channel of y. */
TUNE_API tune_status tune_conv1d_shape(const tune_conv1d_args *args, int64_t *outputs);

typedef enum tune_window {
    TUNE_HANN = 0,
    TUNE_HAMMING,
    TUNE_BLACKMAN,
    TUNE_RECTANGULAR,
    TUNE_CUSTOM_WINDOW
} tune_window;
typedef enum tune_pad_mode { TUNE_REFLECT = 0, TUNE_ZEROS } tune_pad_mode;

/* The output is batch x frames x row, or batch x row x frames. */
typedef enum tune_stft_layout { TUNE_FRAME_MAJOR = 0, TUNE_FREQUENCY_MAJOR } tune_stft_layout;
typedef enum tune_stft_output {
    TUNE_COMPLEX = 0,
    TUNE_MAGNITUDE,
    TUNE_POWER,
    TUNE_MEL,
    TUNE_LOG_MEL
} tune_stft_output;

typedef enum tune_mask { TUNE_NO_MASK = 0, TUNE_REAL_MASK, TUNE_COMPLEX_MASK } tune_mask;

/* As torch.stft and torch.istft have it. Start from TUNE_STFT_DEFAULTS; pointers are to device
 * memory. Every direction writes `out`. TUNE_FORWARD and TUNE_INVERSE_GRAD read `signal`, and the
 * other two read `spectrum`. */
typedef struct tune_stft_args {
    size_t size; /* sizeof(tune_stft_args), so that the struct can grow */
    int64_t batch;
    int center, onesided;
    double scale;            /* on the complex bins */
    double log_base, clamp;  /* log-mel is the logarithm of the larger of mel and clamp */
    tune_stft_output mel_of; /* TUNE_POWER or TUNE_MAGNITUDE */
    tune_stft_output output;
    tune_dtype out_dtype; /* TUNE_F32 or TUNE_F16 */
    tune_stft_layout layout;
    tune_pad_mode pad_mode;
    tune_window window; /* periodic */
    int64_t length, nfft, hop;
    int64_t win; /* 0 means nfft */
    int64_t mels;
    const float *signal;        /* batch x length */
    const float *custom_window; /* win values, aligned to 8 bytes */
    const int32_t *mel_bands;   /* these two as tune_pack_mel_bank makes them */
    const float *mel_weights;
    void *out;
    tune_workspace workspace;
    tune_direction direction;
    tune_mask mask_type;  /* for TUNE_INVERSE */
    const void *spectrum; /* as a forward transform with these settings writes it */
    const void *mask;     /* f32 or complex f32 factors, laid out like the spectrum */
    /* For an inverse and its gradient: how many more frames the spectrum has than a forward
     * transform of `length` samples gives. It may be negative. */
    int64_t extra_frames;
} tune_stft_args;

#define TUNE_STFT_DEFAULTS                                                                         \
    {                                                                                              \
        sizeof(tune_stft_args), 1, 1, 1, 1, 10, 1e-10, TUNE_POWER, TUNE_COMPLEX, TUNE_F32,         \
            TUNE_FRAME_MAJOR, TUNE_REFLECT, TUNE_HANN, 0, 0, 0, 0, 0, NULL, NULL, NULL, NULL,      \
            NULL, {NULL, 0, NULL}, TUNE_FORWARD, TUNE_NO_MASK, NULL, NULL, 0                       \
    }

/* Finds the kernel for these settings and queues it, or returns TUNE_MISS. An empty batch
 * launches nothing. An inverse refuses a window whose overlaps leave a sample with no weight. To
 * check a custom window, it waits for the stream the first time that it sees its address. */
TUNE_API tune_status tune_stft(tune_db *db, const tune_stft_args *args, tune_stream stream);

/* The frames of one signal, and the bins or mels of one frame. Either result may be NULL. */
TUNE_API tune_status tune_stft_shape(const tune_stft_args *args, int64_t *frames, int64_t *row);

/* Packs a mels x bins filter bank, where bins is nfft / 2 + 1, all in host memory. `bands` gets
 * each filter's first bin and count (2 * mels values), and `weights` gets weight j of filter i at
 * j * mels + i (bins * mels values). Kernels trust the bands to lie within the bins. */
TUNE_API tune_status tune_pack_mel_bank(const float *dense, int32_t mels, int32_t bins,
                                        int32_t *bands, float *weights);

#ifdef __cplusplus
}
#endif

#endif
