// A cuDNN with one engine, of plain loops. Like most real ones, it pads both ends alike. With
// EMULATED_CUDNN=refuses it has none. On an f32 image of one row it faults with `faults`; with
// `dawdles` it is slow, and reports each launch. With `crawls` it has many plans, each of which is
// reported and takes long to build. It refuses to start under NVIDIA_TF32_OVERRIDE.
#if __has_include(<cudnn_graph.h>)
#include "formats.h"
#include "threads.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cudnn_graph.h>
#include <map>
#include <unistd.h>
#include <vector>

namespace {

struct Descriptor {
    cudnnBackendDescriptorType_t type;
    std::map<int, std::vector<int64_t>> attributes;

    int64_t operator()(int name, int index = 0) const { return attributes.at(name).at(index); }
    const Descriptor &part(int name) const {
        return *reinterpret_cast<Descriptor *>((*this)(name));
    }
};

struct Tensor {
    std::vector<int64_t> extents, strides;
    int64_t address = 0;

    Tensor(const Descriptor &tensor, const Descriptor &pack)
        : extents(tensor.attributes.at(CUDNN_ATTR_TENSOR_DIMENSIONS)),
          strides(tensor.attributes.at(CUDNN_ATTR_TENSOR_STRIDES)) {
        for (int i = 0; i < 3; i++)
            if (pack(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, i) == tensor(CUDNN_ATTR_TENSOR_UNIQUE_ID))
                address = pack(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, i);
    }

    int64_t count() const { return extents[0] * extents[1] * extents[2] * extents[3]; }

    int64_t place(int64_t outer, int64_t channel, int64_t position, int along) const {
        return outer * strides[0] + channel * strides[1] + position * strides[2 + along];
    }

    template <typename T> T &at(int64_t place) const {
        return reinterpret_cast<T *>(address)[place];
    }
};

enum Part { X, W, Y, SETTINGS };

// The part that an operation computes, and the attributes that hold its parts.
struct Pass {
    Part result;
    int names[4];
};

Pass pass_of(const Descriptor &operation) {
#define OF(name) CUDNN_ATTR_OPERATION_CONVOLUTION_##name
    if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        return {Y, {OF(FORWARD_X), OF(FORWARD_W), OF(FORWARD_Y), OF(FORWARD_CONV_DESC)}};
    if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) return {
            X
            , { OF(BWD_DATA_DX), OF(BWD_DATA_W), OF(BWD_DATA_DY), OF(BWD_DATA_CONV_DESC) }
        };
    return {W, {OF(BWD_FILTER_X), OF(BWD_FILTER_DW), OF(BWD_FILTER_DY), OF(BWD_FILTER_CONV_DESC)}};
}

// Each product of the forward pass joins an element of each tensor. Any one gains the other two's.
template <typename T>
void convolve(const std::array<Tensor, 3> &tensors, Part result, const Descriptor &settings) {
    const auto &[x, w, y] = tensors;
    const int along = x.extents[3] * w.extents[3] * y.extents[3] > 1 ||
                      settings(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 1) > 0;
    const int64_t length = x.extents[2 + along], outputs = y.extents[2 + along],
                  cout = y.extents[1];
    const int64_t stride = settings(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, along),
                  dilation = settings(CUDNN_ATTR_CONVOLUTION_DILATIONS, along),
                  pad = settings(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, along);
    std::vector<double> sums(tensors[result].count());
    const int first_factor = (result + 1) % 3, second_factor = (result + 2) % 3;
    for (int64_t i = 0; i < y.count(); i++) {
        const int64_t signal = i / outputs / cout, channel = i / outputs % cout,
                      output = i % outputs;
        const int64_t first = channel / (cout * w.extents[1] / x.extents[1]) * w.extents[1];
        for (int64_t tap = 0; tap < w.extents[2 + along]; tap++) {
            const int64_t at = output * stride + tap * dilation - pad;
            for (int64_t c = 0; c < w.extents[1] && at >= 0 && at < length; c++) {
                const int64_t places[] = {x.place(signal, first + c, at, along),
                                          w.place(channel, c, tap, along),
                                          y.place(signal, channel, output, along)};
                sums.at(places[result]) +=
                    double(tensors[first_factor].at<T>(places[first_factor])) *
                    double(tensors[second_factor].at<T>(places[second_factor]));
            }
        }
    }
    for (size_t i = 0; i < sums.size(); i++) tensors[result].at<T>(int64_t(i)) = T(sums[i]);
}

const Descriptor &operation_of(const Descriptor &config) {
    return config.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH).part(CUDNN_ATTR_OPERATIONGRAPH_OPS);
}

bool misbehaves(const char *how) {
    const char *setting = getenv("EMULATED_CUDNN");
    return setting && strcmp(setting, how) == 0;
}

bool has_engine(const Descriptor &heuristics) {
    const Descriptor &operation = operation_of(heuristics);
    const auto &settings = operation.part(pass_of(operation).names[SETTINGS]).attributes;
    return !misbehaves("refuses") && heuristics(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_A &&
           settings.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS) ==
               settings.at(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
}

Descriptor &of(cudnnBackendDescriptor_t descriptor) {
    return *static_cast<Descriptor *>(static_cast<void *>(descriptor));
}

} // namespace

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    if (getenv("NVIDIA_TF32_OVERRIDE")) return CUDNN_STATUS_BAD_PARAM;
    *handle = reinterpret_cast<cudnnHandle_t>(1);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t, cudaStream_t) { return CUDNN_STATUS_SUCCESS; }
size_t cudnnGetVersion() { return 90000; }
const char *cudnnGetErrorString(cudnnStatus_t) { return "the emulator refused"; }

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
    if (misbehaves("crawls") && of(descriptor).type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
        fputs("slow plan\n", stderr);
        usleep(300000);
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t *made) {
    *made = reinterpret_cast<cudnnBackendDescriptor_t>(new Descriptor{type, {}});
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
    delete &of(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void *values) {
    const bool narrow = type == CUDNN_TYPE_FLOAT || type == CUDNN_TYPE_DATA_TYPE ||
                        type == CUDNN_TYPE_CONVOLUTION_MODE || type == CUDNN_TYPE_HEUR_MODE;
    std::vector<int64_t> &stored = of(descriptor).attributes[name];
    stored.assign(count, 0);
    memcpy(stored.data(), values, narrow ? 4 : 8 * count);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t, int64_t, int64_t *count,
                                       void *values) {
    *count = name == CUDNN_ATTR_ENGINEHEUR_RESULTS ? has_engine(of(descriptor))
                                                   : name != CUDNN_ATTR_ENGINE_NUMERICAL_NOTE;
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && misbehaves("crawls")) *count *= 20;
    for (int i = 0; name == CUDNN_ATTR_ENGINEHEUR_RESULTS && i < *count; i++)
        of(static_cast<cudnnBackendDescriptor_t *>(values)[i]) = of(descriptor);
    if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX) *static_cast<int64_t *>(values) = 0;
    if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) *static_cast<int64_t *>(values) = 16;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
    const Descriptor &operation =
        operation_of(of(plan).part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG));
    const Pass pass = pass_of(operation);
    const auto tensor = [&](Part part) {
        return Tensor(operation.part(pass.names[part]), of(pack));
    };
    const std::array tensors = { tensor(X), tensor(W), tensor(Y) };
    const int64_t type = operation.part(pass.names[X])(CUDNN_ATTR_TENSOR_DATA_TYPE);
    const bool affected = type == CUDNN_DATA_FLOAT && tensors[X].extents[2] == 1;
    if (affected && misbehaves("faults")) emulated::lose_context();
    if (affected && misbehaves("dawdles")) {
        fputs("slow launch\n", stderr);
        emulated::enqueue([] { usleep(500); });
    }
    const auto loops = type == CUDNN_DATA_DOUBLE  ? convolve<double>
                       : type == CUDNN_DATA_FLOAT ? convolve<float>
                       : type == CUDNN_DATA_HALF  ? convolve<_Float16>
                                                  : convolve<emulated::Bfloat>;
    emulated::enqueue([=, settings = operation.part(pass.names[SETTINGS])] {
        loops(tensors, pass.result, settings);
    });
    return CUDNN_STATUS_SUCCESS;
}
#endif
